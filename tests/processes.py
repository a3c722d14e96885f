"""For tests that watch and disturb running commands."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

import dlstm
from helpers import DLSTM

TROUBLED = f"{Path(__file__).with_name('troubled.py')}:Troubled"
AS_ROOT = ["--map-root-user"] if os.geteuid() else []  # for unshare


def works(*arguments):
    return bool(shutil.which(arguments[0])) and subprocess.run(arguments, capture_output=True).returncode == 0


def save(path, sweep):
    path.write_text(yaml.safe_dump(sweep))
    return path


def wait_for(condition, seconds=240, pause=0.1):
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline
        time.sleep(pause)


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(lives, processes))


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def committed(out):
    return len(dlstm.Results(out).trials) if any(out.glob("trials/*.parquet")) else 0


@contextmanager
def running(*arguments, prefix=(), **options):
    """A command in a process group of its own, as a shell starts it."""
    words = [*prefix, *DLSTM, *map(str, arguments)]
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # the tests may be ignoring it
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, process_group=0, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process.pid)


def hear(process, text):
    """Read its standard error up to a line with this text."""
    heard = []
    for line in process.stderr:
        if text in line:
            return line
        heard.append(line)
    raise AssertionError(f"It ended without saying {text!r}:\n{''.join(heard)}")
