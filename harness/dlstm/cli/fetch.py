"""`dlstm fetch`: copy a submitted sweep's results from the head node."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlstm.cli.submit import ADDRESS_HELP, open_job_client


def add_arguments(command: ArgumentParser) -> None:
    """Add this command's arguments."""
    command.add_argument("folder", metavar="DIR", help="the results folder on the head node, as given to submit")
    command.add_argument("--address", required=True, metavar="URL", help=ADDRESS_HELP)
    command.add_argument("--out", metavar="DIR", help="a new folder on this machine (default: runs/ and the same name)")


def run(arguments: Namespace) -> None:
    """Fetch the folder, and print how many trials it has."""
    out = Path(arguments.out or Path("runs", Path(arguments.folder).name)).expanduser()
    with open_job_client(arguments.address) as client:
        client.fetch(arguments.folder, out)
    from dlstm.results.reader import Results

    print(f"{out} has {len(Results(out).trials)} trials.")
