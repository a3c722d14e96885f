"""Workers that have lost their raylet when an embedded Ray stops."""

import os
import signal
import subprocess
import sys

import pytest

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources


def stand_in_for_a_worker(folder):
    return subprocess.Popen([sys.executable, "-c", "input()", f"--raylet-name={folder}/raylet"], stdin=subprocess.PIPE)


@pytest.mark.slow
def test_only_this_rays_stray_worker_is_ended():
    with connected(Resources(device="cpu", workers=1)):
        folder = os.environ["RAY_TMPDIR"]
        ours, another = stand_in_for_a_worker(folder), stand_in_for_a_worker(f"{folder}2")
    with ours, another:
        assert ours.wait(timeout=10) == -signal.SIGKILL
        another.communicate(b"\n")
        assert another.returncode == 0
