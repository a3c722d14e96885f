"""`dlstm export`"""

from argparse import Namespace

from dlstm.trained.exporting import export


def run(arguments: Namespace) -> None:
    print(export(arguments.folder, arguments.trial, arguments.out))
