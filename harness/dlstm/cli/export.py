"""`dlstm export`"""

from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_max_lookahead, add_trial


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_trial(command)
    command.add_argument("--out", metavar="DIR", help="a new folder (default: exports/TRIAL in the results folder)")
    add_max_lookahead(command)


def run(arguments: Namespace) -> None:
    """Export the model, and print its folder."""
    print(dlstm.export(arguments.folder, arguments.trial, arguments.out, max_lookahead=arguments.max_lookahead))
