"""`dlstm report`: writes the HTML report, and prints its path."""

from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_folder, add_margin


def add_arguments(command: ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = command.add_argument
    add_folder(command)
    add("--out", metavar="FILE", help="the .html file to write (default: report.html in the folder)")
    add("--variant", default="", metavar="TEXT", help="detail only the task variants whose label contains this text")
    add_margin(command)


def run(arguments: Namespace) -> None:
    """Write the report."""
    print(dlstm.report(arguments.folder, arguments.out, variant=arguments.variant, margin=arguments.margin))
