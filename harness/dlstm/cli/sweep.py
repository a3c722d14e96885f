"""`dlstm sweep`"""

import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

from dlstm.cli.arguments import add_resources, add_set, add_tracking_uri
from dlstm.cluster.resources import Resources
from dlstm.runner.api import plan_sweep, sweep

_INTERVALS = {
    "hang_seconds": "replace a worker that is stuck for this long",
    "checkpoint_seconds": "save a running trial this often, at the end of an epoch",
}


def add_arguments(command: ArgumentParser) -> None:
    add_sweep_arguments(command)
    command.add_argument("--dry-run", action="store_true", help="check the file and list what would be trained")


def add_sweep_arguments(command: ArgumentParser) -> None:
    command.add_argument("spec", metavar="SPEC", help="a sweep file, or the name of a shipped one, such as quickstart")
    command.add_argument("--out", metavar="DIR", help="the results folder (default: runs/ and the sweep's name)")
    add_set(command, "override a value of the file, as in train.epochs=5; may be repeated")
    add_resources(command)
    add_tracking_uri(command)
    for name, purpose in _INTERVALS.items():
        option, default = f"--{name.replace('_', '-')}", getattr(Resources, name)
        command.add_argument(option, type=float, default=default, metavar="S", help=f"{purpose} (default: {default})")


def resource_options(arguments: Namespace) -> dict[str, Any]:
    return {field.name: getattr(arguments, field.name) for field in fields(Resources)}


def default_folder(spec: str) -> Path:
    return Path("runs", Path(spec).stem)


def run(arguments: Namespace) -> None:
    if arguments.dry_run:
        plan = plan_sweep(arguments.spec, arguments.settings, local=arguments.address is None)
        from dlstm.cli.dry_run import print_plan

        print_plan(plan)
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its own notices there
            results = sweep(
                arguments.spec,
                arguments.out or default_folder(arguments.spec),
                settings=arguments.settings,
                tracking_uri=arguments.tracking_uri,
                **resource_options(arguments),
            )
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. Finished trials are saved: run the same command again to resume.", file=sys.stderr)
        raise
    from dlstm.cli.summary import print_summary

    print_summary(results)
