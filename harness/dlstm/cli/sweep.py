"""`dlstm sweep`"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from dlstm.search.api import plan_sweep, sweep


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
