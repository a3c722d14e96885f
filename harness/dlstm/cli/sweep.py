"""`dlstm sweep`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from dlstm.cli.arguments import add_resources, add_set, add_tracking_uri
from dlstm.search.api import plan_sweep, sweep


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("spec", metavar="SPEC", help="a sweep file, or the name of a shipped one, such as quickstart")
    command.add_argument("--out", metavar="DIR", help="the results folder (default: runs/ and the sweep's name)")
    add_set(command, "override a value of the file, as in train.epochs=5; may be repeated")
    add_resources(command)
    add_tracking_uri(command)
    command.add_argument("--dry-run", action="store_true", help="check the file and list what would be trained")


def run(arguments: Namespace) -> None:
    if arguments.dry_run:
        plan = plan_sweep(arguments.spec, arguments.settings, local=arguments.address is None)
        from dlstm.cli.dry_run import print_plan

        print_plan(plan)
        return
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its own notices there
            results = sweep(
                arguments.spec,
                arguments.out or Path("runs", Path(arguments.spec).stem),
                settings=arguments.settings,
                workers=arguments.workers,
                trials_per_worker=arguments.trials_per_worker,
                device=arguments.device,
                address=arguments.address,
                tracking_uri=arguments.tracking_uri,
            )
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the latter
        print("Stopped. Finished trials are saved: run the same command again to resume.", file=sys.stderr)
        raise
    from dlstm.cli.summary import print_summary

    print_summary(results)
