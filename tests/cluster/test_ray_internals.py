"""dlstm's uses of Ray's private names, against Ray's public way. Those that privacy needs are in test_privacy.py."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement

from dlstm.cluster.upload import MOST_BYTES
from dlstm.support.memory import machine_memory
from helpers import ROOT
from processes import AS_ROOT, works

ON_LOOPBACK = ["unshare", "--net", *AS_ROOT, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
BOTH_STARTS = """
import contextlib, json, os, psutil, sys
from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources

class Worker:
    def train(self):
        assert "dlstm.cluster.preload" in sys.modules
        from helpers import TINY_SINE, finish, trial_of
        return finish(trial_of(TINY_SINE, "skip", epochs=1)).test_score

def observe():
    with connected(Resources(device="cpu", workers=1)):
        import ray
        from dlstm.cluster.ray_internals import token_headers

        assert token_headers() == {"authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
        worker = ray.remote(Worker).remote()
        score = ray.get(worker.train.remote())
        resources = {name: amount for name, amount in ray.cluster_resources().items() if name != "object_store_memory"}
        words = [word for child in psutil.Process().children(recursive=True) for word in child.cmdline()[:3]]
        helpers = sorted(os.path.basename(word) for word in words if word.endswith("monitor.py") or word == "cat")
        return {"score": score, "resources": resources, "helpers": helpers}

quick = observe()
from dlstm.cluster import ray_internals
ray_internals.quick_start = lambda *arguments, **options: contextlib.nullcontext()
print(json.dumps([quick, observe()]))
"""


@pytest.mark.slow
def test_the_quick_start_gives_what_rays_own_start_does():
    if not works(*ON_LOOPBACK, "true"):
        pytest.skip("needs iproute2 and network namespaces")
    script = [*ON_LOOPBACK, sys.executable, "-c", BOTH_STARTS]
    run = subprocess.run(script, cwd=ROOT / "tests", capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    quick, public = json.loads(run.stdout.splitlines()[-1])
    assert quick.pop("helpers") == ["cat", "cat"]
    assert public.pop("helpers") == ["log_monitor.py", "monitor.py"]
    assert quick == public
    assert quick["resources"]["memory"] == machine_memory()


def test_the_upload_limit_is_rays():
    from ray._private import ray_constants

    assert MOST_BYTES == ray_constants.DASHBOARD_CLIENT_MAX_SIZE


def test_one_module_uses_rays_private_names_and_the_minor_version_is_pinned_for_it():
    private = re.compile(r"\bray(\.| import )_|\.worker\.node\b")
    users = [file.name for file in (ROOT / "harness").rglob("*.py") if private.search(file.read_text())]
    assert users == ["ray_internals.py"]

    [pin] = re.findall(r'"(ray[<>=].*)"', (ROOT / "pyproject.toml").read_text())
    major, minor, *_ = version("ray").split(".")
    allowed = Requirement(pin).specifier
    assert [f"{major}.{int(minor) + step}" in allowed for step in (-1, 0, 1)] == [False, True, False]
