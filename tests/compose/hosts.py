"""Several hosts on one machine, each with its own network, processes, name and home folder.

They share a switch and have no route beyond it, so nothing that they run can reach anything else.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil

from processes import wait_for

HOME = "/mnt"  # where each host has its own folder
_SET_UP = f"""
hostname "$0" && mount --bind "$1" {HOME} && mount --bind "$2" /etc/hosts && ip link set lo up && echo && exec cat
"""
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Network(ExitStack):
    def __init__(self, folder, names):
        super().__init__()
        self.folder = folder
        self.addresses = {name: f"192.0.2.{number}" for number, name in enumerate([*names, "nobody"], 1)}
        lines = [f"{address} {name}\n" for name, address in self.addresses.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        self._switch = self.hold("--net", "sh", "-c", "echo && exec cat")
        self.on_switch("link add switch type bridge", "link set switch up")

    def hold(self, *arguments):
        """A process in new namespaces, which last until its input is closed: at the latest, when the tests end."""
        holder = self.enter_context(subprocess.Popen(["unshare", *arguments], **_PIPES))
        assert holder.stdout.readline()
        return holder

    def on_switch(self, *commands):
        _ip(self._switch.pid, commands)


class Host:
    def __init__(self, network, name):
        self.home = network.folder / name
        self.home.mkdir(mode=0o777)
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # as in the Dockerfile
        namespaces = "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc"
        holder = network.hold(*namespaces, "sh", "-c", _SET_UP, name, self.home, network.folder / "hosts")
        [self._init] = psutil.Process(holder.pid).children()
        self._network = network
        network.on_switch(
            f"link add {name} type veth peer eth0 netns {holder.pid}", f"link set {name} master switch up"
        )
        _ip(holder.pid, [f"address add {network.addresses[name]}/24 dev eth0", "link set eth0 up"])
        self.environment = {key: os.environ[key] for key in ("PYTHONPATH", "LANG") if key in os.environ}
        self.environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self.environment |= {"HOME": HOME, "TMPDIR": HOME}

    def prefix(self, **environment):
        """What runs a command on this host."""
        settings = [f"{key}={value}" for key, value in (self.environment | environment).items()]
        enter = ["nsenter", f"--target={self._init.pid}", "--net", "--uts", "--mount", "--pid"]
        return [*enter, "env", "--ignore-environment", f"--chdir={HOME}", *settings]

    def serve(self, *arguments):
        with (self.home / "service.log").open("a") as log:
            self._service = subprocess.Popen([*self.prefix(), *arguments], stdout=log, stderr=log)
        self._network.callback(self._service.wait)
        self._network.callback(self.die)

    def await_health(self, *check):
        def healthy():
            assert self._service.poll() is None, (self.home / "service.log").read_text()
            return subprocess.run([*self.prefix(), *check], capture_output=True).returncode == 0

        wait_for(healthy, pause=1)

    def die(self):
        """Every process on it gets SIGKILL."""
        if self._init.is_running():
            self._init.kill()


def _ip(pid, commands):
    arguments = ["nsenter", f"--target={pid}", "--net", "ip", "-batch", "-"]
    subprocess.run(arguments, input="\n".join(commands), text=True, check=True)
