"""`dlstm repair`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlstm.cli.arguments import add_folder


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_folder(command)
    command.add_argument(
        "--keep-trials",
        action="store_true",
        help="keep a trial that has lost only details, such as its epochs; whatever is computed from those lacks it",
    )


def run(arguments: Namespace) -> None:
    """Repair the folder, and say what is left in it."""
    from dlstm.results.repair import repair  # pyarrow is slow to import

    summary = repair(Path(arguments.folder).expanduser(), keep_trials=arguments.keep_trials)
    if summary is None:
        print("No table has a missing or damaged file, and the manifest is whole. Nothing was changed.")
        return
    print(f"Whole again. Trials kept: {summary.trials_kept}. Incomplete trials removed: {summary.trials_removed}.")
    print(f"Every file that was replaced is in {summary.set_aside}.")
    if summary.can_resume:
        print("Run the sweep again to train whatever the folder now lacks.")
    else:
        print("The record of the sweep's data and options is lost, so train any further trials in a new folder.")
