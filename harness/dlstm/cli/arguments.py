"""The commands, and the options that several share.

A command is the module of its name, with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is imported,
and it imports torch and Ray no sooner than in `run`, so that help comes at once. Every option needs a help text, since
the manual's reference of the commands is made from them.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

COMMANDS = {
    "sweep": "train the architectures of a sweep file; the same command again resumes",
    "compare": "rank architectures, with intervals, differences and cost",
    "blocks": "say which off-diagonal blocks the task needs, and which taps are used",
    "report": "write a self-contained HTML report, or print the answers as JSON",
    "query": "run SQL, or a named query, over the tables",
    "ui": "serve MLflow's interface for a results folder, on loopback",
    "sync": "fill an MLflow store from a results folder's Parquet",
    "repair": "set aside the trials that a lost or damaged file has left incomplete",
    "export": "write a trained model as a folder that plain PyTorch runs",
    "predict": "run a trained model on a new table, text or CoNLL-U file",
    "replay": "compare samplers and pruners by replaying an exhaustive sweep",
    "submit": "run a sweep as a Ray job, which outlives this machine",
    "fetch": "bring back the results of a submitted sweep",
}


def parser(words: Sequence[str]) -> ArgumentParser:
    """Return the parser for a command line. Only the command that its first word names gets its options."""
    dlstm = ArgumentParser(
        prog="dlstm",
        description="Architecture search for delayed LSTMs.",
        epilog="Start with: dlstm sweep quickstart --out runs/quickstart",
    )
    dlstm.add_argument("--version", action="version", version=f"dlstm {version('dlstm')}")
    commands = dlstm.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if words and words[0] == name:
            module = import_module(f"dlstm.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return dlstm


def add_folder(command: ArgumentParser) -> None:
    """Add the argument `folder`."""
    command.add_argument("folder", metavar="DIR", help="a results folder")


def add_folders(command: ArgumentParser) -> None:
    """Add the argument `folders`, which takes one or more."""
    command.add_argument("folders", nargs="+", metavar="DIR", help="one or more results folders")


def add_trial(command: ArgumentParser) -> None:
    """Add the arguments `folder` and `trial`."""
    add_folder(command)
    command.add_argument("trial", metavar="TRIAL", help="a trial's number, or best")


def add_set(command: ArgumentParser, purpose: str) -> None:
    """Add the option --set, whose values are collected in `settings`. `purpose` is its help text."""
    command.add_argument("--set", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=purpose)


def add_margin(command: ArgumentParser) -> None:
    """Add the option --margin."""
    command.add_argument(
        "--margin",
        metavar="M",
        help="how much worse a score may be and still count as the same, such as 0.003 or 5%% "
        "(default: 1%% to 10%% of the gain over a constant answer, by the size of the test set)",
    )


def add_criteria(command: ArgumentParser, default_baseline: str) -> None:
    """Add the options --baseline, --margin and --cost."""
    from dlstm.analysis.costs import COSTS  # it imports polars, which the list of commands does without

    purpose = f"the family or architecture that differences are taken from (default: {default_baseline})"
    command.add_argument("--baseline", metavar="NAME", help=purpose)
    add_margin(command)
    purpose = "the cost for the Pareto front and the cheapest (default: forward)"
    command.add_argument("--cost", metavar="|".join(COSTS), help=purpose)


def add_max_lookahead(command: ArgumentParser) -> None:
    """Add the option --max-lookahead."""
    command.add_argument("--max-lookahead", metavar="N", help="only networks that stream with at most this lookahead")


def add_format(command: ArgumentParser, formats: Sequence[str]) -> None:
    """Add the option --format, whose default is the first of `formats`."""
    purpose = f"how the output is written (default: {formats[0]})"
    command.add_argument("--format", type=str.lower, choices=formats, default=formats[0], help=purpose)


def add_tracking_uri(command: ArgumentParser) -> None:
    """Add the option --tracking-uri."""
    command.add_argument("--tracking-uri", metavar="URI", help="an MLflow store (default: mlflow.db in the folder)")


def add_resources(command: ArgumentParser) -> None:
    """Add the options that say where trials run, and how many at once."""
    add = command.add_argument
    add("--workers", type=int, metavar="N", help="how many workers (default: one for each GPU or core)")
    add(
        "--trials-per-worker",
        type=int,
        metavar="N",
        help="the most trials that a worker trains at once (default: 32 on a GPU, 1 on a CPU)",
    )
    add("--device", metavar="cpu|cuda", help="what to train on (default: GPUs if there are any)")
    add("--address", metavar="HOST:PORT", help="a Ray cluster (default: a private Ray on this machine)")
