"""Embedded Ray and MLflow listen on loopback only and contact nothing.

The commands run under strace, in a network namespace of their own, so even a regression here reaches no one.
"""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest

from helpers import TINY_SINE

ISOLATED = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
# An interface and a route that lead nowhere, so that the machine seems to be on a network.
NETWORK = """
ip link set lo up && ip link add here type veth peer name nowhere && ip link set here up && ip link set nowhere up &&
ip address add 192.0.2.2/24 dev here && ip route add default via 192.0.2.1 && exec "$@"
"""
USE = f"""
import signal, subprocess, sys
import ray  # as in a program that imports it first
import dlstm

dlstm.sweep(dict(task={TINY_SINE}, seeds=1, train=dict(epochs=1), architectures=["skip"]), "out")
with subprocess.Popen([sys.executable, "-m", "dlstm", "ui", "out"], stdout=subprocess.PIPE) as ui:
    assert ui.stdout.readline()
    ui.send_signal(signal.SIGINT)
"""


def can_isolate():
    tools = all(map(shutil.which, ["unshare", "ip", "strace"]))
    return tools and subprocess.run([*ISOLATED, "sh", "-c", NETWORK, "sh", "true"], capture_output=True).returncode == 0


pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_isolate(), reason="needs strace, iproute2 and network namespaces"),
]


def addresses_used(script, folder):
    """Each (system call, IP address) of a Python script and all its children."""
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    # MLflow turns its telemetry off by itself in tests and CI, which would hide a fault.
    environment = {key: os.environ[key] for key in ("PATH", "HOME", "PYTHONPATH") if key in os.environ}
    arguments = [*ISOLATED, "sh", "-c", NETWORK, "sh", *strace, sys.executable, "-c", script]
    subprocess.run(arguments, cwd=folder, env=environment, check=True, timeout=300)
    pattern = r'^\d+ +(\w+)\(.*(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    found = re.findall(pattern, (folder / "trace").read_text(), re.MULTILINE)
    return {(call, ipaddress.ip_address(address.removeprefix("::ffff:"))) for call, address in found}


def test_the_trace_sees_a_listener_on_every_interface(tmp_path):
    used = addresses_used("import socket; socket.create_server(('', 0))", tmp_path)
    assert [(call, str(address)) for call, address in used] == [("bind", "0.0.0.0")]


def test_a_sweep_and_its_ui_use_loopback_alone(tmp_path):
    used = addresses_used(USE, tmp_path)
    assert {"bind", "connect"} <= {call for call, _ in used}
    assert [(call, address) for call, address in used if not address.is_loopback] == []
