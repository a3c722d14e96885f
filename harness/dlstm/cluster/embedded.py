"""Ray inside this process: quick to start, on loopback, behind a token, and gone when the process is.

Left alone, Ray listens on every interface and asks cloud metadata addresses, whatever its public settings. So this
reaches into private parts, which is why pyproject.toml pins Ray's minor version.
"""

import logging
import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import DEFAULT, patch

import ray
from joblib import cpu_count
from ray import _raylet
from ray._private import node, ray_constants, services, utils
from ray._private.accelerators import NvidiaGPUAcceleratorManager

from dlstm.cluster.resources import Resources
from dlstm.support.memory import machine_memory

_MOST_PRESTARTED = 8  # they start before the sweep's needs are known, and each holds a copy of torch
_STAND_IN = """sh -c "trap '' INT TERM; exec cat" """.strip()  # if Ctrl-C ended it, the raylet would abort
_SETTINGS = {
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # loopback only
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # at its usual 15, any other busy process starves the training
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
    "RAY_enable_worker_prestart": "1",  # workers start with the raylet,
    "RAY_prestart_worker_first_driver": "0",  # and joining does not wait for them
}


def start_embedded(stack: ExitStack, resources: Resources, threads: int) -> None:
    """`stack` undoes what this does to the process."""
    stack.enter_context(patch.dict(os.environ, _SETTINGS | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read when Ray was imported
    tokens = _raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
    tokens.reset_cache()
    stack.callback(tokens.reset_cache)
    stack.callback(ray.shutdown)

    gpus = 0
    if resources.device != "cpu" and NvidiaGPUAcceleratorManager.get_current_node_num_accelerators():
        gpus = import_module("torch").cuda.device_count()
    # Cores as a container or a job scheduler allows them.
    workers = resources.workers or gpus or max(cpu_count() // threads, 1)
    start_process = partial(_start_process, services.start_ray_process, min(workers, _MOST_PRESTARTED))
    with (
        # The first is the process that asks. The other two serve autoscaling and remote logs.
        patch.multiple(node.Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT),
        patch.object(services, "start_ray_process", start_process),
        patch.object(utils, "get_dashboard_dependency_error", ImportError),  # it imports them all to find out
    ):
        ray.init(
            "local",
            num_cpus=max(cpu_count(), workers * threads),
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _memory=machine_memory(),
            _system_config={"preload_python_modules": [] if gpus else ["dlstm.cluster.preload"]},
        )


def _start_process(start: Callable[..., Any], workers: int, command: list[str], kind: str, **options: Any) -> Any:
    if kind != ray_constants.PROCESS_TYPE_RAYLET:
        return start(command, kind, **options)
    raylet = start([*command, *_without_agents(command), f"--num_prestart_python_workers={workers}"], kind, **options)
    import_module("torch")  # Ray would sleep for a second now, while its workers start
    return raylet


def _without_agents(command: list[str]) -> list[str]:
    """A raylet insists on two agents, for metrics and runtime environments, and waits for their ports.

    They cost 2 s and 200 MB, and outlive a killed driver by a minute. `cat` stands in: it ends when the raylet does.
    """
    flags = dict(flag.split("=", 1) for flag in command if "=" in flag)
    for port in "METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT":
        name = getattr(_raylet, f"{port}_PORT_NAME")
        _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)  # type: ignore[attr-defined]
    return [f"--{agent}_agent_command={_STAND_IN}" for agent in ("dashboard", "runtime_env")]
