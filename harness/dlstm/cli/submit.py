"""`dlstm submit`"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from dlstm.cli.sweep import add_sweep_arguments, default_folder, resource_options
from dlstm.cluster.resources import Resources
from dlstm.cluster.upload import SWEEP_FILE, stage_upload
from dlstm.runner.api import read_spec
from dlstm.support.errors import DlstmError, SpecError
from dlstm.tracking.store import check_uri, redacted

if TYPE_CHECKING:
    from dlstm.cluster.jobs import Jobs

ADDRESS_HELP = "the cluster's job server, as in http://head:8265"


def add_arguments(command: ArgumentParser) -> None:
    add_sweep_arguments(command)
    command.conflict_handler = command._optionals.conflict_handler = "resolve"
    command.add_argument("--address", required=True, metavar="URL", help=ADDRESS_HELP)
    command.add_argument("--out", metavar="DIR", help="on the head node, from its home folder (default: runs/NAME)")
    command.add_argument("--include", action="append", default=[], metavar="PATH", help="send this file or folder too")
    command.add_argument("--detach", action="store_true", help="return at once, without showing the job's progress")


def run(arguments: Namespace) -> None:
    options = resource_options(arguments)
    Resources(**options)
    if uri := arguments.tracking_uri:
        check_uri(uri)
        if redacted(uri) != uri:
            remedy = "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head node instead."
            raise SpecError("tracking_uri", redacted(uri), f"Ray would log its credentials. {remedy}")
    source, _, base = read_spec(arguments.spec, arguments.settings)
    out, address = arguments.out or str(default_folder(arguments.spec)), options.pop("address")

    with TemporaryDirectory() as parcel:
        sent = stage_upload(source, base, arguments.include, Path(parcel))
        with open_job_server(address) as jobs:
            from dlstm.cluster.jobs import lasting

            options |= {"out": lasting(out), "tracking_uri": uri}
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]
            job = jobs.submit("dlstm", ["sweep", SWEEP_FILE, *flags], Path(parcel))
            print(f"Submitted job {job}{f', with {shlex.join(sent)}' if sent else ''}.", file=sys.stderr)
            print("It goes on without this machine, and Ctrl-C here does not stop it.", file=sys.stderr)
            print(f"Results:  {shlex.join(['dlstm', 'fetch', out, '--address', address])}")
            print(f"Stop it:  {shlex.join(['ray', 'job', 'stop', job, '--address', address])}", flush=True)
            if not (arguments.detach or jobs.follow(job, sys.stderr.write)):
                raise DlstmError(f"Job {job} did not finish. Submit the same sweep again to resume it.")


def open_job_server(address: str) -> "AbstractContextManager[Jobs]":
    if not (find_spec("aiohttp") and find_spec("aiohttp_cors")):
        raise DlstmError("Ray jobs need more of Ray. Install dlstm with its extra: pip install '.[cluster]'")
    from dlstm.cluster.jobs import job_server

    return job_server(address)
