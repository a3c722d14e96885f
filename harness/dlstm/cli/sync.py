"""`dlstm sync`"""

from argparse import Namespace

from dlstm.results.reader import Results
from dlstm.tracking.follower import sync


def run(arguments: Namespace) -> None:
    results = Results(arguments.folder)
    trials = len(results.trials)
    print(f"MLflow's experiment {sync(results.path, arguments.tracking_uri)} has all {trials} trials.")
