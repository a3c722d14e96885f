"""The commands, and the options that several share.

A command is the module of its name, with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is imported,
and it leaves torch and Ray to `run`, so that help comes at once.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

COMMANDS = {
    "sweep": "train the architectures of a sweep file; the same command again resumes",
    "compare": "rank architectures, with intervals, differences and cost",
    "blocks": "say which off-diagonal blocks the task needs",
    "report": "write a self-contained HTML report",
    "query": "run SQL, or a named query, over the tables",
    "ui": "serve MLflow's interface for a results folder, on loopback",
    "sync": "fill an MLflow store from a results folder's Parquet",
    "export": "write a trained model as a folder that plain PyTorch runs",
    "predict": "run a trained model on a new table, text or CoNLL-U file",
    "replay": "compare samplers and pruners by replaying an exhaustive sweep",
    "submit": "run a sweep as a Ray job, which outlives this machine",
    "fetch": "bring back the results of a submitted sweep",
}


def parser(words: Sequence[str]) -> ArgumentParser:
    dlstm = ArgumentParser(
        prog="dlstm",
        description="Architecture search for delayed LSTMs.",
        epilog="Start with: dlstm sweep quickstart --out runs/quickstart",
    )
    dlstm.add_argument("--version", action="version", version=f"dlstm {version('dlstm')}")
    commands = dlstm.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if name in words[:1]:
            module = import_module(f"dlstm.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return dlstm


def add_folder(command: ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="a results folder")


def add_trial(command: ArgumentParser) -> None:
    add_folder(command)
    command.add_argument("trial", metavar="TRIAL", help="a trial's number, or best")


def add_set(command: ArgumentParser, purpose: str) -> None:
    command.add_argument("--set", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=purpose)


def add_tracking_uri(command: ArgumentParser) -> None:
    command.add_argument("--tracking-uri", metavar="URI", help="an MLflow store (default: mlflow.db in the folder)")


def add_resources(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--workers", type=int, metavar="N", help="how many workers (default: one for each GPU or core)")
    add("--trials-per-worker", type=int, metavar="N", help="the most at once (default: 32 on a GPU, 1 on a CPU)")
    add("--device", metavar="cpu|cuda", help="default: GPUs if there are any")
    add("--address", metavar="HOST:PORT", help="a Ray cluster (default: a private Ray on this machine)")
