"""`dlstm submit`: run a sweep as a Ray job on a cluster's head node."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from dlstm.cli.sweep import add_sweep_arguments, default_folder
from dlstm.cli.training import resource_options
from dlstm.cluster.resources import Resources
from dlstm.cluster.upload import SWEEP_FILE, Upload, on_head_node
from dlstm.runner.api import read_spec
from dlstm.support.errors import DlstmError, SpecError
from dlstm.tracking.store import check_uri, redacted

if TYPE_CHECKING:
    from dlstm.cluster.jobs import JobClient

ADDRESS_HELP = "the cluster's job server, as in http://head:8265"


def add_arguments(command: ArgumentParser) -> None:
    """Add the arguments of `dlstm sweep`, with other meanings for --address and --out, and this command's own."""
    add_sweep_arguments(command)
    command.conflict_handler = "resolve"
    add = command.add_argument_group("the job").add_argument
    add("--address", required=True, metavar="URL", help=ADDRESS_HELP)
    add("--out", metavar="DIR", help="on the head node, from its home folder (default: runs/NAME)")
    add("--include", action="append", default=[], metavar="PATH", help="send this file or folder too")
    add("--detach", action="store_true", help="return at once, without showing the job's progress")


def run(arguments: Namespace) -> None:
    """List the files that the sweep needs, send them, start the job, and show its progress."""
    address = arguments.address
    out = arguments.out or str(default_folder(arguments.spec))
    job_arguments = ["sweep", SWEEP_FILE, *_job_options(arguments, out)]
    upload = Upload(*read_spec(arguments.spec, arguments.settings, arguments.target), arguments.include)
    print(upload.listing(), file=sys.stderr)

    with open_job_client(address) as client:
        with TemporaryDirectory() as staging:
            upload.copy_to(Path(staging))
            job = client.submit("dlstm", job_arguments, Path(staging))
        print(f"Submitted job {job}.", file=sys.stderr)
        print("It goes on without this machine, and Ctrl-C here does not stop it.", file=sys.stderr)
        print(f"Results:  {shlex.join(['dlstm', 'fetch', out, '--address', address])}")
        print(f"Stop it:  {shlex.join(['ray', 'job', 'stop', job, '--address', address])}", flush=True)
        if arguments.detach:
            return
        if not client.follow(job, sys.stderr.write):
            raise DlstmError(f"Job {job} did not finish. Submit the same sweep again to resume it.")


def open_job_client(address: str) -> "AbstractContextManager[JobClient]":
    """A client of the job server at `address`, if the parts of Ray that it needs are installed."""
    if not (find_spec("aiohttp") and find_spec("aiohttp_cors")):
        raise DlstmError("Ray jobs need more of Ray. Install dlstm with its extra: pip install '.[cluster]'")
    from dlstm.cluster.jobs import job_client

    return job_client(address)


def _job_options(arguments: Namespace, out: str) -> list[str]:
    """The options of the job's `dlstm sweep`, checked here so that a mistake does not wait for the cluster."""
    options = resource_options(arguments)
    Resources(**options)
    del options["address"]  # the job joins the cluster that it runs in

    uri = arguments.tracking_uri
    if uri:
        check_uri(uri)
        if redacted(uri) != uri:
            remedy = "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head node instead."
            raise SpecError("tracking_uri", redacted(uri), f"Ray would log its credentials. {remedy}")
    options |= {"out": on_head_node(out), "tracking_uri": uri}
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
