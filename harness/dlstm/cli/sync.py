"""`dlstm sync`"""

from argparse import ArgumentParser, Namespace

from dlstm.cli.arguments import add_folder, add_tracking_uri
from dlstm.results.reader import Results
from dlstm.tracking.mirror_process import sync
from dlstm.tracking.store import takes_artifacts


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_folder(command)
    add_tracking_uri(command)


def run(arguments: Namespace) -> None:
    """Bring a store up to date with the folder."""
    results = Results(arguments.folder)
    trials = len(results.trials)
    experiment = sync(results.path, arguments.tracking_uri)
    if experiment is None:
        print("A running sweep is keeping that store up to date.")
        return
    print(f"MLflow's experiment {experiment} has all {trials} trials.")
    if not takes_artifacts(results.folder, arguments.tracking_uri):
        print("It has no heat maps or models: a database keeps those in the results folder, which is read-only.")
