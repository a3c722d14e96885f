"""`dlstm sweep`: train the architectures of a sweep file, or the default ones on a table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlstm.cli.arguments import add_set, add_tracking_uri
from dlstm.cli.training import add_resource_options, resource_options, training_command
from dlstm.results.folder import Folder
from dlstm.runner.api import plan_sweep, sweep


def add_arguments(command: ArgumentParser) -> None:
    """Add this command's arguments."""
    add_sweep_arguments(command)
    command.add_argument("--dry-run", action="store_true", help="check the sweep and list what would be trained")


def add_sweep_arguments(command: ArgumentParser) -> None:
    """Add the arguments that `dlstm sweep` and `dlstm submit` share."""
    add = command.add_argument
    add("spec", metavar="SPEC", help="a sweep file, a shipped one such as quickstart, or with --target a table")
    add("--target", metavar="COLUMN", help="the column to predict, where SPEC is a CSV or Parquet table")
    add("--out", metavar="DIR", help="the results folder (default: runs/ and the name of the sweep or the table)")
    add_set(command, "override a value of the sweep, as in train.epochs=5; may be repeated")
    add_resource_options(command)
    add_tracking_uri(command)


def default_folder(spec: str) -> Path:
    """The results folder of a sweep that is run without --out."""
    return Path("runs", Path(spec).absolute().stem)


def run(arguments: Namespace) -> None:
    """Run the sweep and print a summary, or with --dry-run print what it would train."""
    out = Path(arguments.out or default_folder(arguments.spec)).expanduser()
    if arguments.dry_run:
        local = arguments.address is None
        plan = plan_sweep(arguments.spec, arguments.settings, target=arguments.target, local=local, folder=Folder(out))
        from dlstm.cli.dry_run import print_plan

        print_plan(plan)
        return
    with training_command():
        results = sweep(
            arguments.spec,
            out,
            target=arguments.target,
            settings=arguments.settings,
            tracking_uri=arguments.tracking_uri,
            **resource_options(arguments),
        )
    from dlstm.cli.summary import print_summary

    print_summary(results)
