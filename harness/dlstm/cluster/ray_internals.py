"""Every use of Ray's private names. pyproject.toml pins Ray's minor version for the sake of this module.

Each use is here because privacy needs it and Ray has no public way, or because it saves at least 5% of a short sweep
(docs/benchmarks.md has the figures). tests/cluster/test_ray_internals.py checks them against Ray's public way.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import _raylet
from ray._private import ray_constants, services, utils
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray._private.node import Node

from dlstm.support.environment import environment_variables

# It does nothing, and ends when the raylet closes its input. If Ctrl-C ended it first, the raylet would abort.
_IDLE_AGENT = '''sh -c "trap '' INT TERM; exec cat"'''
_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT")
_QUICK_START_SETTINGS = {
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",  # the raylet gives each agent a pipe as its input
    "RAY_enable_worker_prestart": "1",  # workers start with the raylet
    "RAY_prestart_worker_first_driver": "0",  # and `ray.init` does not wait for them
}


@contextmanager
def hidden_command_line() -> Iterator[None]:
    """Keep `ray.init` from recording this process's command line, which may hold MLflow's password."""
    with _replaced(utils, "get_entrypoint_name", lambda: "dlstm"):
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make the Ray that starts in this block listen on loopback only, and contact nothing."""
    with (
        environment_variables({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),  # the same setting, as read when Ray was imported
        # The API server contacts cloud metadata addresses, even without a dashboard or usage statistics.
        _replaced(Node, "start_api_server", _do_nothing),
    ):
        yield


@contextmanager
def own_token(token: str) -> Iterator[None]:
    """Make Ray use this token in the block. Ray would otherwise keep the first token that the process ever read."""
    loader = _raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
    with environment_variables({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}):
        loader.reset_cache()
        try:
            yield
        finally:
            loader.reset_cache()


def token_headers() -> dict[str, str]:
    """The HTTP headers that carry the cluster's token, exactly as Ray's job client sends them."""
    return get_auth_headers_if_auth_enabled({})


@contextmanager
def quick_start(prestarted_workers: int, while_waiting: Callable[[], object]) -> Iterator[None]:
    """Make `ray.init` skip the processes that only a real cluster needs, and start workers along with the raylet.

    Args:
        prestarted_workers: How many workers start at once. Ray's own choice is one for every CPU.
        while_waiting: Called once the raylet is launched, when Ray would sleep for a second.
    """
    start_process = services.start_ray_process

    def start_with_changed_raylet(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != ray_constants.PROCESS_TYPE_RAYLET:
            return start_process(command, process_type, **options)
        _announce_no_agent_ports(command)
        overrides = [
            f"--dashboard_agent_command={_IDLE_AGENT}",
            f"--runtime_env_agent_command={_IDLE_AGENT}",
            f"--num_prestart_python_workers={prestarted_workers}",
        ]
        raylet = start_process([*command, *overrides], process_type, **options)
        while_waiting()
        return raylet

    with (
        environment_variables(_QUICK_START_SETTINGS),
        _replaced(services, "start_ray_process", start_with_changed_raylet),
        _replaced(Node, "start_monitor", _do_nothing),  # the autoscaler
        _replaced(Node, "start_log_monitor", _do_nothing),  # it forwards the logs of remote workers
        # It imports all the dashboard's libraries, only to choose a flag for an agent that does not run.
        _replaced(utils, "get_dashboard_dependency_error", ImportError),
    ):
        yield


def _announce_no_agent_ports(raylet_command: list[str]) -> None:
    """A raylet insists on two agents, for metrics and runtime environments, and waits until their ports are known."""
    flags = dict(flag.split("=", 1) for flag in raylet_command if "=" in flag)
    for port in _AGENT_PORTS:
        name = getattr(_raylet, f"{port}_PORT_NAME")
        _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)  # type: ignore[attr-defined]


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute within the block. If Ray no longer has it, this fails before anything has started."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _do_nothing(*arguments: object, **options: object) -> None:
    pass
