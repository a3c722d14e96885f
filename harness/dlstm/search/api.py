"""`dlstm.sweep`: from a sweep file to a results folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dlstm.search.resources import Resources
from dlstm.spec.files import read_sweep, with_setting
from dlstm.spec.sweep import Sweep

if TYPE_CHECKING:
    from dlstm.results.reader import Results
    from dlstm.search.plan import Plan

Spec = str | Path | Mapping[str, Any]


def plan_sweep(spec: Spec, settings: Iterable[str] = (), *, local: bool = True) -> Plan:
    """Check a sweep and load its data. If it is `local`, its models must fit in this machine's memory."""
    source, base = read_sweep(spec)
    for setting in settings:
        source = with_setting(source, setting)
    parsed = Sweep.parse(source)
    from dlstm.search.plan import make_plan  # only now: a typing mistake should not wait for torch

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
) -> Results:
    """Run a sweep, given as a path, a shipped name or a dict, into the folder `out`. The same call again resumes.

    `settings` are `key=value` overrides. Without `address`, Ray runs on this machine. Without `device`,
    GPUs are used if there are any. Without `tracking_uri`,
    MLflow's store is a file in `out`.
    """
    resources = Resources(address, device, workers, trials_per_worker)
    plan = plan_sweep(spec, settings, local=address is None)
    from dlstm.search.run import run_plan

    return run_plan(plan, Path(out).expanduser(), resources, tracking_uri, progress)
