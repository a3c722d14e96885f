"""`dlstm predict`"""

import sys
from argparse import ArgumentParser, Namespace

from dlstm.cli.arguments import add_set, add_trial


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_trial(command)
    command.add_argument("file", metavar="FILE", help="the new data")
    command.add_argument("--task", metavar="FILE.py:CLASS", help="your own task, which is never imported unasked")
    add_set(command, "how the new file was saved, as in task.encoding=cp1252")


def run(arguments: Namespace) -> None:
    """Print the answers, and on standard error any notes on the file."""
    from dlstm.trained.predicting import predict_with_notes

    prediction, notes = predict_with_notes(
        arguments.folder, arguments.trial, arguments.file, arguments.task, arguments.settings
    )
    for note in notes:
        print(note, file=sys.stderr)
    sys.stdout.buffer.write(prediction.text.encode())
