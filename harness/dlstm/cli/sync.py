"""`dlstm sync`"""

from argparse import ArgumentParser, Namespace

from dlstm.cli.arguments import add_folder, add_tracking_uri
from dlstm.results.reader import Results
from dlstm.tracking.mirror_process import sync


def add_arguments(command: ArgumentParser) -> None:
    add_folder(command)
    add_tracking_uri(command)


def run(arguments: Namespace) -> None:
    results = Results(arguments.folder)
    trials = len(results.trials)
    if experiment := sync(results.path, arguments.tracking_uri):
        print(f"MLflow's experiment {experiment} has all {trials} trials.")
    else:
        print("A running sweep is keeping that store up to date.")
