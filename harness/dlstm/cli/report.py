"""`dlstm report`: writes the HTML report and prints its path, or prints the answers as JSON."""

import json
from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_criteria, add_folder, add_format
from dlstm.support.errors import SpecError


def add_arguments(command: ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = command.add_argument
    add_folder(command)
    add("--out", metavar="FILE", help="the .html file to write (default: report.html in the folder)")
    add("--variant", default="", metavar="TEXT", help="detail only the task variants whose label contains this text")
    add_criteria(command, "the best Bi-LSTM")
    add_format(command, ["html", "json"])


def run(arguments: Namespace) -> None:
    """Write the report, or print the answers."""
    options = {name: getattr(arguments, name) for name in ("variant", "baseline", "margin", "cost")}
    if arguments.format == "html":
        print(dlstm.report(arguments.folder, arguments.out, **options))
        return
    if arguments.out is not None:
        raise SpecError("--out", arguments.out, "JSON goes to standard output. Leave out --out, and add > FILE.")
    print(json.dumps(dlstm.answers(arguments.folder, **options), indent=2))
