"""`dlstm.sweep`: from a sweep file to a results folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources
from dlstm.results.folder import Folder
from dlstm.spec.files import read_sweep, with_setting
from dlstm.spec.sweep import Sweep

if TYPE_CHECKING:
    from dlstm.results.reader import Results
    from dlstm.runner.plan import Plan

Spec = str | Path | Mapping[str, Any]


def plan_sweep(spec: Spec, settings: Iterable[str] = (), *, local: bool = True) -> Plan:
    """Check a sweep and load its data. If it is `local`, its models must fit in this machine's memory."""
    return _planned(*read_spec(spec, settings), local)


def read_spec(spec: Spec, settings: Iterable[str]) -> tuple[dict[str, Any], Sweep, Path]:
    """The sweep after its settings, as given and as parsed, and the folder that its paths start from."""
    source, base = read_sweep(spec)
    for setting in settings:
        source = with_setting(source, setting)
    return source, Sweep.parse(source), base


def _planned(source: dict[str, Any], parsed: Sweep, base: Path, local: bool) -> Plan:
    from dlstm.runner.plan import make_plan  # only now: a typing mistake should not wait for torch

    plan = make_plan(source, parsed, base)
    if local:
        plan.refuse_what_cannot_fit()
    return plan


def sweep(
    spec: Spec,
    out: str | Path,
    *,
    settings: Iterable[str] = (),
    workers: int | None = None,
    trials_per_worker: int | None = None,
    device: str | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    progress: bool = True,
    hang_seconds: float = Resources.hang_seconds,
    checkpoint_seconds: float = Resources.checkpoint_seconds,
) -> Results:
    """Run a sweep, given as a path, a shipped name or a dict, into the folder `out`. The same call again resumes.

    `settings` are `key=value` overrides. Without `address`, Ray runs on this machine. Without `device`, GPUs are
    used if there are any. Without `tracking_uri`, MLflow's store is a file in `out`. A worker that is stuck for
    `hang_seconds` is replaced, and a running trial is saved every `checkpoint_seconds`.
    """
    resources = Resources(address, device, workers, trials_per_worker, hang_seconds, checkpoint_seconds)
    source, parsed, base = read_spec(spec, settings)
    folder, local = Folder(Path(out).expanduser()), resources.cluster is None
    # Ray first, so that workers warm up while the data loads. A used folder may need none, or refuse this sweep.
    at_once = not (local and folder.manifest_file.exists())
    threads = max(train.get("threads", 1) for train in parsed.trains)
    with connected(resources, threads) if at_once else nullcontext():
        plan = _planned(source, parsed, base, local)
        from dlstm.runner.run import run_plan

        return run_plan(plan, folder.path, resources, tracking_uri, progress)
