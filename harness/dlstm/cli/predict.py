"""`dlstm predict`"""

import sys
from argparse import ArgumentParser, Namespace

import dlstm
from dlstm.cli.arguments import add_set, add_trial


def add_arguments(command: ArgumentParser) -> None:
    add_trial(command)
    command.add_argument("file", metavar="FILE", help="the new data")
    command.add_argument("--task", metavar="FILE.py:CLASS", help="your own task, which is never imported unasked")
    add_set(command, "how the new file was saved, as in task.encoding=cp1252")


def run(arguments: Namespace) -> None:
    prediction = dlstm.predict(
        arguments.folder, arguments.trial, arguments.file, task=arguments.task, settings=arguments.settings
    )
    sys.stdout.buffer.write(prediction.text.encode())
