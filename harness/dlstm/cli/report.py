"""`dlstm report`"""

from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_folder


def add_arguments(command: ArgumentParser) -> None:
    add_folder(command)
    command.add_argument("--out", metavar="FILE", help="default: report.html in the folder")
    command.add_argument(
        "--variant", default="", metavar="TEXT", help="detail the task variants with this in their label"
    )
    command.add_argument("--margin", metavar="M", help="how much worse still counts as the same, such as 0.003 or 5%%")


def run(arguments: Namespace) -> None:
    print(dlstm.report(arguments.folder, arguments.out, variant=arguments.variant, margin=arguments.margin))
