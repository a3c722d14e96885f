"""Sweeps as Ray jobs, whose driver runs on the head node. Only the job server's port has to be reachable."""

import asyncio
import logging
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from dlstm.cluster.connection import RAY_SETTINGS, connection_to, wrong_token
from dlstm.cluster.fetch_job import READY
from dlstm.cluster.ray_internals import token_headers
from dlstm.cluster.upload import on_head_node
from dlstm.results.archive import unpack
from dlstm.support.environment import environment_variables
from dlstm.support.errors import DlstmError, SpecError

_POLL_SECONDS = 0.5
_ADDRESS_REMEDY = "Give the head node's job server, as in http://head:8265."
# Ray would leave some files out of an upload, though `dlstm submit` has listed them as sent.
_UPLOAD_EVERYTHING = {"RAY_RUNTIME_ENV_IGNORE_GITIGNORE": "1", "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES": ""}


class JobClient:
    """A client of a Ray cluster's job server."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client = JobSubmissionClient(address)

    def submit(self, module: str, arguments: Sequence[str], files: Path | None = None) -> str:
        """Run `python -m module` in a copy of the folder `files`, and return the job's id."""
        return self._client.submit_job(
            entrypoint=shlex.join(["exec", "python", "-P", "-m", module, *arguments]),
            submission_id=f"dlstm-{secrets.token_hex(4)}",
            runtime_env={"working_dir": str(files)} if files else None,
        )

    def follow(self, job: str, show: Callable[[str], object]) -> bool:
        """Show a job's output until it ends, and return whether it succeeded."""

        async def show_output() -> None:
            async for text in self._client.tail_job_logs(job):
                show(text)

        asyncio.run(show_output())
        return self._client.get_job_status(job) == JobStatus.SUCCEEDED

    def fetch(self, folder: str, out: Path) -> None:
        """Copy a results folder from the head node to `out`, which must be new or empty."""
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise SpecError("out", str(out), "is not empty. Name a new folder, or remove this one first.")
        out.parent.mkdir(parents=True, exist_ok=True)
        archive_name = f"dlstm-{secrets.token_hex(8)}.zip"
        job = self.submit("dlstm.cluster.fetch_job", [on_head_node(folder), archive_name])
        try:
            node = self._wait_until_packed(job)
            with TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
                archive = Path(scratch, archive_name)
                self._download(node, archive)
                unpack(archive, out)
        finally:
            self._client.stop_job(job)

    def _wait_until_packed(self, job: str) -> str:
        """The id of the node that holds the archive, once the job has written it."""
        while True:
            ended = self._client.get_job_status(job).is_terminal()
            output = self._client.get_job_logs(job)
            ready = re.search(rf"{READY}(\w+)\n", output)
            if ready:
                return ready[1]
            if ended:
                last_line = output.strip().rpartition("\n")[2]
                cause = last_line or self._client.get_job_info(job).message
                raise DlstmError(f"The head node could not send the results: {cause}")
            time.sleep(_POLL_SECONDS)

    def _download(self, node: str, target: Path) -> None:
        """Download the file of that name from a node's log folder. Ray's `get_log` takes no job server's address."""
        url = f"{self._address.rstrip('/')}/api/v0/logs/file"
        query = {"node_id": node, "filename": target.name, "lines": "-1", "timeout": "86400"}
        with requests.get(url, query, headers=token_headers(), stream=True, timeout=60) as response:
            response.raise_for_status()
            with target.open("wb") as file:
                file.writelines(response.iter_content(2**20))


@contextmanager
def job_client(address: str) -> Iterator[JobClient]:
    """A client of the job server at `address`. Any failure to talk to it leaves the block as a DlstmError."""
    if not address.startswith(("http://", "https://")):
        raise SpecError("address", address, _ADDRESS_REMEDY)
    with connection_to(address, _ADDRESS_REMEDY):
        pass
    # Ray prefers this variable to the address that its client is given.
    with environment_variables(RAY_SETTINGS | _UPLOAD_EVERYTHING | {"RAY_API_SERVER_ADDRESS": address}):
        logging.disable(logging.WARNING)  # Ray's remarks on large files advise options that dlstm does not have
        try:
            yield JobClient(address)
        except AuthenticationError:
            raise wrong_token(address) from None
        except (ConnectionError, RuntimeError, BadZipFile, requests.RequestException) as error:
            raise DlstmError(f"The job server at {address}: {error}") from None
        finally:
            logging.disable(logging.NOTSET)
