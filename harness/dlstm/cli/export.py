"""`dlstm export`"""

from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_trial


def add_arguments(command: ArgumentParser) -> None:
    add_trial(command)
    command.add_argument("--out", metavar="DIR", help="a new folder (default: exports/TRIAL in the results folder)")


def run(arguments: Namespace) -> None:
    print(dlstm.export(arguments.folder, arguments.trial, arguments.out))
