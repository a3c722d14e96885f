"""What the commands that train have in common."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import fields
from typing import Any

from dlstm.cli.arguments import add_resources
from dlstm.cluster.resources import Resources
from dlstm.support.signals import stopping_on_signals

_SECONDS_OPTIONS = {
    "hang_seconds": "replace a worker that is stuck for this long",
    "checkpoint_seconds": "save a running trial this often, at the end of an epoch",
}


def add_resource_options(command: ArgumentParser) -> None:
    """Add an option for each field of `Resources`."""
    add_resources(command)
    for name, purpose in _SECONDS_OPTIONS.items():
        option = f"--{name.replace('_', '-')}"
        default = getattr(Resources, name)
        command.add_argument(option, type=float, default=default, metavar="S", help=f"{purpose} (default: {default})")


def resource_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments that are fields of `Resources`, by name."""
    return {field.name: getattr(arguments, field.name) for field in fields(Resources)}


@contextmanager
def training_command() -> Iterator[None]:
    """Keep standard output for results while the block trains, and say how to resume if a signal stops it."""
    try:
        with stopping_on_signals(ends_process=True), redirect_stdout(sys.stderr):  # Ray prints notices to stdout
            yield
    except (KeyboardInterrupt, SystemExit):
        with suppress(OSError):  # after SIGHUP the terminal may be gone
            print("Stopped. Finished trials are saved: run the same command again to resume.", file=sys.stderr)
        raise
