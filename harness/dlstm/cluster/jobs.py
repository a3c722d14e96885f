"""Sweeps as Ray jobs, whose driver runs on the head node. Only the job server's one port has to be in reach."""

import asyncio
import logging
import os
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zipfile import BadZipFile

import requests
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from dlstm.cluster.connection import QUIET, reaching, wrong_token
from dlstm.cluster.fetch_job import READY
from dlstm.results.archive import unpack
from dlstm.support.errors import DlstmError, SpecError

_POLL_SECONDS = 0.5
_REMEDY = "Give the head node's job server, as in http://head:8265."


def lasting(folder: str) -> str:
    """A folder on the head node. A relative path would start from the job's working folder, which Ray deletes."""
    return folder if folder.startswith("~") else str(PurePosixPath("~", folder))


class Jobs:
    def __init__(self, address: str) -> None:
        self._address, self._client = address, JobSubmissionClient(address)

    def submit(self, module: str, arguments: Sequence[str], files: Path | None = None) -> str:
        """Run `python -m module` in a copy of the folder `files`. Returns the job's id."""
        return self._client.submit_job(
            entrypoint=shlex.join(["exec", "python", "-P", "-m", module, *arguments]),
            submission_id=f"dlstm-{secrets.token_hex(4)}",
            runtime_env={"working_dir": str(files)} if files else None,
        )

    def follow(self, job: str, show: Callable[[str], object]) -> bool:
        """Show its output until it ends. Returns whether it succeeded."""

        async def tail() -> None:
            async for text in self._client.tail_job_logs(job):
                show(text)

        asyncio.run(tail())
        return self._client.get_job_status(job) == JobStatus.SUCCEEDED

    def fetch(self, folder: str, out: Path) -> None:
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise SpecError("out", str(out), "is not empty. Name a new folder, or remove this one first.")
        out.parent.mkdir(parents=True, exist_ok=True)
        name = f"dlstm-{secrets.token_hex(8)}.zip"
        job = self.submit("dlstm.cluster.fetch_job", [lasting(folder), name])
        try:
            node = self._await_courier(job)
            with TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
                self._download(node, archive := Path(scratch, name))
                unpack(archive, out)
        finally:
            self._client.stop_job(job)

    def _download(self, node: str, file: Path) -> None:
        """The log of that name. Ray's own `get_log` takes no job server's address."""
        query = {"node_id": node, "filename": file.name, "lines": "-1", "timeout": "86400"}
        url, token = f"{self._address.rstrip('/')}/api/v0/logs/file", get_auth_headers_if_auth_enabled({})
        with requests.get(url, query, headers=token, stream=True, timeout=60) as response, file.open("wb") as copy:
            response.raise_for_status()
            copy.writelines(response.iter_content(2**20))

    def _await_courier(self, job: str) -> str:
        while True:
            ended, output = self._client.get_job_status(job).is_terminal(), self._client.get_job_logs(job)
            if ready := re.search(rf"{READY}(\w+)\n", output):
                return ready[1]
            if ended:
                cause = output.strip().rpartition("\n")[2] or self._client.get_job_info(job).message
                raise DlstmError(f"The head node could not send the results: {cause}")
            time.sleep(_POLL_SECONDS)


@contextmanager
def job_server(address: str | None) -> Iterator[Jobs]:
    if not (address and address.startswith(("http://", "https://"))):
        raise SpecError("address", address, _REMEDY)
    with reaching(address, _REMEDY):
        pass
    # Ray prefers this variable to its argument, and would leave out what a .gitignore names.
    settings = QUIET | {"RAY_API_SERVER_ADDRESS": address, "RAY_RUNTIME_ENV_IGNORE_GITIGNORE": "1"}
    with patch.dict(os.environ, settings):
        logging.disable(logging.INFO)
        try:
            yield Jobs(address)
        except AuthenticationError:
            raise wrong_token(address) from None
        except (ConnectionError, RuntimeError, BadZipFile, requests.RequestException) as error:
            raise DlstmError(f"The job server at {address}: {error}") from None
        finally:
            logging.disable(logging.NOTSET)
