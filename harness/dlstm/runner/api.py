"""`dlstm.sweep`: from a sweep file, or a table, to a results folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dlstm.cluster.connection import connected
from dlstm.cluster.resources import Resources
from dlstm.results.folder import Folder
from dlstm.spec.card_file import read_card
from dlstm.spec.files import read_sweep, with_setting
from dlstm.spec.sweep import Sweep
from dlstm.spec.table_sweep import refuse_table, table_sweep, with_enough_context
from dlstm.spec.train import TrainOptions
from dlstm.support.errors import within
from dlstm.support.signals import stopping_on_signals

if TYPE_CHECKING:
    from dlstm.results.reader import Results
    from dlstm.runner.plan import Plan

Spec = str | Path | Mapping[str, Any]  # a sweep file's path, a shipped sweep's name, or the contents as a dict


class ParsedSpec(NamedTuple):
    """A sweep that has been read and checked, without its tasks' classes or data."""

    source: dict[str, Any]  # as given, with any settings applied
    sweep: Sweep
    base: Path  # the folder that its relative paths start from


def sweep(
    spec: Spec,
    out: str | Path,
    *,
    target: str | None = None,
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
    """Run a sweep into a results folder, and return its results. The same call again resumes the sweep.

    Args:
        spec: The path of a sweep file, the name of a shipped sweep, or a sweep file's contents as a dict. With
            `target`, it is the path of a table.
        out: The results folder.
        target: The table's column to predict. The sweep then has both baselines, tapped networks at lookaheads from 0
            to 32, and a short search.
        settings: Values that override the sweep's, each as `key=value`.
        workers: How many processes train. By default there is one for each GPU, or else for each core.
        trials_per_worker: The most trials that a worker runs at once. By default 32 on a GPU, and 1 on a CPU.
        device: `cpu` or `cuda`. By default GPUs are used if there are any.
        address: The `host:port` of a Ray cluster to join. By default Ray runs on this machine.
        tracking_uri: An MLflow store. By default it is a file in `out`.
        progress: Whether to show progress on standard error.
        hang_seconds: A worker that is stuck for this long is replaced.
        checkpoint_seconds: A running trial is saved this often, at the end of an epoch.

    Example:
        >>> import dlstm
        >>> spec = {"task": "reversal", "seeds": 2, "architectures": ["skip"]}
        >>> results = dlstm.sweep(spec, "runs/example", settings=["train.epochs=1"], progress=False)
        >>> len(results.trials)
        2
    """
    resources = Resources(address, device, workers, trials_per_worker, hang_seconds, checkpoint_seconds)
    parsed = read_spec(spec, settings, target)
    folder = Folder(Path(out).expanduser())
    local = resources.cluster is None
    with stopping_on_signals(), ExitStack() as stack:
        # Ray starts first, so that its workers warm up while the data loads. A used folder has to wait for the plan,
        # since it may refuse this sweep, have no trials left to run, or set `threads` itself.
        if not (local and folder.manifest_file.exists()):
            stack.enter_context(connected(resources, _most_threads(parsed)))
        plan = _plan(parsed, local, folder)
        from dlstm.runner.run import run_plan

        return run_plan(plan, folder.path, resources, tracking_uri, progress)


def plan_sweep(
    spec: Spec,
    settings: Iterable[str] = (),
    *,
    target: str | None = None,
    local: bool = True,
    folder: Folder | None = None,
) -> Plan:
    """The plan of a sweep, with its data loaded.

    If the sweep is `local`, its models must fit in this machine's memory. If `folder` has trials, the plan resumes it.
    """
    return _plan(read_spec(spec, settings, target), local, folder)


def read_spec(spec: Spec, settings: Iterable[str], target: str | None = None) -> ParsedSpec:
    """A sweep with its `key=value` settings applied, checked as far as it can be without torch.

    With a `target`, `spec` is a table, and the sweep is the default one for a table.
    """
    if target is None:
        refuse_table(spec)
        source, base = read_sweep(spec)
    else:
        source, base = table_sweep(spec, target), Path()
    for setting in settings:
        source = with_setting(source, setting)
    if target is not None:
        source = with_enough_context(source)
    return ParsedSpec(source, Sweep.parse(source), base)


def _plan(parsed: ParsedSpec, local: bool, folder: Folder | None) -> Plan:
    from dlstm.runner.plan import make_plan  # only now, so that a typing mistake does not wait for torch

    plan = make_plan(parsed.source, parsed.sweep, parsed.base, folder)
    if local:
        plan.refuse_what_cannot_fit()
    return plan


def _most_threads(parsed: ParsedSpec) -> int:
    """What `Plan.threads` will be in a new folder, from the sweep and its tasks' cards alone."""
    with within("task"):
        cards = [read_card(section["name"], parsed.base) for section in parsed.sweep.tasks]
    return max(TrainOptions(**(card.train | train)).threads for card in cards for train in parsed.sweep.trains)
