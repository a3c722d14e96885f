"""Trains what the verdicts on a folder's blocks lack, stage by stage, into a results folder inside it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from dlstm.analysis.blocks import STUDY, Blocks
from dlstm.analysis.conditions import HAS_SCORE
from dlstm.analysis.evidence import Evidence, at_penalty, subjects
from dlstm.analysis.ranking import called, named
from dlstm.analysis.verdicts import PENALTIES, judge
from dlstm.cluster.resources import Resources
from dlstm.results.reader import Results, config_of
from dlstm.runner.api import Spec, plan_sweep
from dlstm.runner.manifest import manifest_for
from dlstm.runner.plan import Plan
from dlstm.runner.progress import Progress
from dlstm.runner.run import in_stages
from dlstm.spec.fields import number
from dlstm.spec.files import read_sweep
from dlstm.spec.pattern import FILLED, uniform
from dlstm.spec.records import Config
from dlstm.spec.sweep import Sweep
from dlstm.spec.train import FLOAT32_LIMIT
from dlstm.support.errors import NO_VALUE, DlstmError, SpecError
from dlstm.tasks.own import is_own

Training: TypeAlias = tuple[str, Config]  # with its task variant


def study_blocks(
    folder: str | Path,
    *,
    spec: Spec | None = None,
    settings: Iterable[str] = (),
    architecture: str = "",
    penalties: Iterable[float | str] = PENALTIES,
    relax: bool = False,
    margin: str | float | None = None,
    progress: bool = True,
    **resources: Any,
) -> Blocks:
    """Run a block study of a results folder, or resume it. `resources` are those of `dlstm.sweep`.

    `spec` is the folder's sweep file. It is needed for a user's own task, or for data that lies beside that file.
    """
    blocks, workers = Blocks(folder, margin=margin), Resources(**resources)
    penalties = [number(0, FLOAT32_LIMIT, above=True)("penalties", each) for each in penalties]
    studied = _subjects(blocks, architecture, relax)
    file = spec or _stored_sweep(blocks.results)
    try:
        plan = plan_sweep(file, settings, local=workers.cluster is None)
    except SpecError as error:
        hint = " If its data lies beside the original sweep file, name that file with --sweep." * (spec is None)
        raise SpecError(error.field, error.value, error.problem + hint) from None
    manifest_for(plan, blocks.results.folder)  # refuses another sweep, or data that has changed
    if (seeds := plan.sweep.seeds) < 2:
        raise SpecError("seeds", seeds, "a verdict needs an interval. Extend the sweep to 3 seeds or more.")

    asked: set[Training] = set()
    with in_stages(workers, progress) as run:
        while wanted := [each for each in _wanted(blocks, studied, penalties, seeds) if each not in asked]:
            asked.update(wanted)
            Progress(progress).say(f"Block study: {len(wanted) * seeds} more trials.")
            run(_listing(plan, wanted), blocks.results.path / STUDY)
            blocks = Blocks(folder, margin=margin)
    return blocks


def _stored_sweep(results: Results) -> Path:
    file = results.path / "sweep.yaml"
    if any(is_own(str(task["name"]).strip()) for task in Sweep.parse(read_sweep(file)[0]).tasks):
        raise SpecError(
            "--sweep", NO_VALUE, "the task is a user's own, which is never imported unasked. Name the file."
        )
    return file


def _subjects(blocks: Blocks, architecture: str, relax: bool) -> list[Training]:
    """Each architecture with the training options under which it did best."""
    ranked = called(named(blocks.own.ranked), architecture).filter(HAS_SCORE)
    rows = ranked.filter(family="constrained") if relax else subjects(ranked)
    if rows.is_empty():
        example = "{family: constrained, layers: 3}" if relax else "{pattern: xxx/xxx/xxx, delay: 2}"
        kind = "constrained network" if relax else "network with extra blocks"
        raise DlstmError(f"{blocks.results.path} has no such {kind}. Add one to `architectures`, such as {example}.")
    best = rows.unique(["variant", "architecture"], keep="first", maintain_order=True).to_dicts()
    return [(row["variant"], at_penalty(_relaxed(config_of(row)) if relax else config_of(row), 0)) for row in best]


def _wanted(blocks: Blocks, studied: Sequence[Training], penalties: Sequence[float], seeds: int) -> list[Training]:
    rows = {(row["variant"], config_of(row)): row for row in blocks.trained.ranked.to_dicts()}
    # What an interrupted stage left with too few seeds is finished before anything is concluded from it.
    if unfinished := [each for each, row in rows.items() if row["seeds"] < seeds]:
        return unfinished
    wanted: list[Training] = []
    for variant, config in studied:
        configs = [at_penalty(config, penalty) for penalty in (0, *penalties)]
        if all((variant, each) in rows for each in configs):
            configs = judge(Evidence(rows[variant, config], blocks.trained, blocks.margin)).wanted
        wanted += [(variant, each) for each in configs if (variant, each) not in rows]
    return list(dict.fromkeys(wanted))


def _listing(plan: Plan, wanted: Sequence[Training]) -> Plan:
    variants = [
        replace(variant, space=None, listed={config: STUDY for label, config in wanted if label == variant.label})
        for variant in plan.variants
    ]
    return replace(plan, variants=variants)


def _relaxed(constrained: Config) -> Config:
    """Every block filled. The extra ones stay at zero for the constrained network's epochs, and get as many again."""
    (architecture, train), pattern = constrained, uniform(constrained.architecture.layers, below=FILLED, above=FILLED)
    return Config(architecture.rewired(pattern), replace(train, epochs=2 * train.epochs, relax_after=train.epochs))
