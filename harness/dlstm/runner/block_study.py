"""`dlstm.study_blocks`: training what the verdicts on a folder's blocks still need, into a results folder inside it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dlstm.analysis.blocks import STUDY, Blocks
from dlstm.analysis.evidence import Evidence, at_penalty, judgeable
from dlstm.analysis.ranking import HAS_SCORE, matching_name, with_names
from dlstm.analysis.verdicts import PENALTIES, judge
from dlstm.cluster.resources import Resources
from dlstm.results.folder import Folder
from dlstm.results.manifest import data_folder_of
from dlstm.results.reader import Results, config_of
from dlstm.results.writer import check_destination
from dlstm.runner.api import Spec, read_spec
from dlstm.runner.manifest import manifest_for
from dlstm.runner.plan import Plan, make_plan
from dlstm.runner.progress import Progress
from dlstm.runner.run import in_stages
from dlstm.spec.fields import number, text
from dlstm.spec.files import split_own_name
from dlstm.spec.pattern import FILLED, uniform
from dlstm.spec.records import Config
from dlstm.spec.train import FLOAT32_LIMIT
from dlstm.support.errors import NO_VALUE, DlstmError, SpecError
from dlstm.support.files import refuse_link_out_of
from dlstm.support.signals import stopping_on_signals

_NAME_THE_SWEEP = "Name the sweep file that made this folder with --sweep, and repeat any --set that it was run with."


class VariantConfig(NamedTuple):
    """A configuration, with the label of the task variant that it is trained on."""

    variant: str
    config: Config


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
    """Run a block study of a results folder, and return what it shows. The same call again resumes the study.

    The study trains each network that has extra blocks with a penalty on them, and then without the blocks that the
    penalty removed. Its trials go into the folder `study` inside the results folder.

    Args:
        folder: The results folder.
        spec: The sweep that made the folder. It is needed for a user's own task, or for data that has moved.
        settings: The `key=value` settings that `spec` was run with.
        architecture: Study only this family or architecture.
        penalties: The strengths of the penalty to try.
        relax: Study the constrained networks instead, by freeing their empty blocks once they are trained.
        margin: How much worse a score may be and still count as kept, such as 0.003 or "5%".
        progress: Whether to show progress on standard error.
        **resources: `workers`, `trials_per_worker`, `device`, `address`, `hang_seconds` and `checkpoint_seconds`, as
            for `dlstm.sweep`.

    Example:
        >>> import dlstm
        >>> spec = {"task": "reversal", "seeds": 2, "train": {"epochs": 1}, "architectures": [{"pattern": "xx/xx"}]}
        >>> results = dlstm.sweep(spec, "runs/two-layers", progress=False)
        >>> blocks = dlstm.study_blocks("runs/two-layers", penalties=[0.1], progress=False)
        >>> len(blocks.networks())
        1
    """
    checked_resources = Resources(**resources)
    checked_penalties = [number(0, FLOAT32_LIMIT, above=True)("penalties", penalty) for penalty in penalties]
    blocks = Blocks(folder, margin=margin)
    study_folder = blocks.results.path / STUDY
    for path in study_folder.rglob("*"):  # `Blocks` has checked the folder itself
        if path.is_symlink():
            refuse_link_out_of(blocks.results.path, path)
    studied = _networks_to_study(blocks, architecture, relax)
    plan = _plan_of(blocks.results, spec, settings, local=checked_resources.cluster is None)
    _refuse_other_contents(study_folder, plan)

    seeds = plan.sweep.seeds
    tried: set[VariantConfig] = set()  # so that one whose trials fail is not asked for again and again
    with stopping_on_signals(), in_stages(checked_resources, progress) as run_stage:
        while True:
            stage = [each for each in _still_needed(blocks, studied, checked_penalties, seeds) if each not in tried]
            if not stage:
                return blocks
            tried.update(stage)
            Progress(progress).say(f"Block study: {len(stage) * seeds} more trials.")
            run_stage(_plan_for_stage(plan, stage), study_folder)
            blocks = Blocks(folder, margin=margin)


def _refuse_other_contents(study_folder: Path, plan: Plan) -> None:
    """The usual advice, to name another folder, would not work here: a study's folder is fixed."""
    try:
        check_destination(study_folder)
        manifest_for(plan, Folder(study_folder))
    except SpecError:
        raise DlstmError(f"{study_folder} holds something other than a study of this sweep. Move it away.") from None


def _plan_of(results: Results, spec: Spec | None, settings: Iterable[str], local: bool) -> Plan:
    """The plan of the sweep that made a folder, with at least as many seeds as the folder has."""
    parsed = read_spec(_stored_sweep(results) if spec is None else spec, settings)
    data_folder = data_folder_of(results.path, results.manifest)
    if spec is None and data_folder is not None:
        parsed = parsed._replace(base=data_folder)
    try:
        plan = make_plan(parsed.source, parsed.sweep, parsed.base, results.folder)
        if local:
            plan.refuse_what_cannot_fit()
    except SpecError as error:
        problem = error.problem.partition(" Use a new folder")[0]  # that advice is for a sweep
        raise SpecError(error.field, error.value, f"{problem} {_NAME_THE_SWEEP}") from None
    seeds = max(plan.sweep.seeds, results.manifest.get("seeds") or 1)
    if seeds < 2:
        remedy = "Run the sweep into this folder again with --set seeds=3, and then this study."
        raise SpecError("seeds", seeds, f"a verdict needs an interval. {remedy}")
    return replace(plan, sweep=replace(plan.sweep, seeds=seeds))


def _stored_sweep(results: Results) -> Path:
    """The folder's copy of its sweep file, unless running that would import a Python file."""
    file = results.folder.stored_sweep()
    if any(split_own_name(text("task.name", task["name"])) for task in read_spec(file, ()).sweep.tasks):
        problem = "the task is a user's own, which is never imported unasked."
        raise SpecError("--sweep", NO_VALUE, f"{problem} {_NAME_THE_SWEEP}")
    return file


def _networks_to_study(blocks: Blocks, architecture: str, relax: bool) -> list[VariantConfig]:
    """Each architecture with the training options under which it did best, and no penalty."""
    ranked = matching_name(with_names(blocks.without_study.ranked), architecture).filter(HAS_SCORE)
    rows = ranked.filter(family="constrained") if relax else judgeable(ranked)
    if rows.is_empty():
        example = "{family: constrained, layers: 3}" if relax else "{pattern: xxx/xxx/xxx, delay: 2}"
        kind = "constrained network" if relax else "network with extra blocks"
        remedy = f"Add one to `architectures`, such as {example}, and run the sweep again."
        if architecture:
            kind += f" called {architecture!r}"
            remedy = f"Leave out --architecture, or give a name that `dlstm compare` shows. {remedy}"
        raise DlstmError(f"{blocks.results.path} has no {kind}. {remedy}")

    networks = []
    for row in rows.unique(["variant", "architecture"], keep="first", maintain_order=True).to_dicts():
        config = _relaxed(config_of(row)) if relax else config_of(row)
        networks.append(VariantConfig(row["variant"], at_penalty(config, 0)))
    return networks


def _still_needed(
    blocks: Blocks, studied: Sequence[VariantConfig], penalties: Sequence[float], seeds: int
) -> list[VariantConfig]:
    """What to train next: each network at every penalty, and after that whatever its verdicts ask for."""
    trained = {_variant_config(row): row for row in blocks.with_study.ranked.to_dicts()}
    for each in _to_retry(Folder(blocks.results.path / STUDY)):
        trained.pop(each, None)
    # What an interrupted stage left with too few seeds is finished before anything is concluded from it.
    unfinished = [each for each, row in trained.items() if row["seeds"] < seeds]
    if unfinished:
        return unfinished

    needed = []
    for network in studied:
        wanted = [VariantConfig(network.variant, at_penalty(network.config, penalty)) for penalty in (0, *penalties)]
        if all(each in trained for each in wanted):
            verdicts = judge(Evidence(trained[network], blocks.with_study))
            wanted = [VariantConfig(network.variant, config) for config in verdicts.wanted]
        needed += [each for each in wanted if each not in trained]
    return list(dict.fromkeys(needed))


def _to_retry(study: Folder) -> list[VariantConfig]:
    """What the study has tried in each variant whose trials have all failed. The driver trains such trials again."""
    if not study.files("trials"):
        return []
    all_failed = (pl.col("status") == "failed").all().over("variant")
    return [_variant_config(row) for row in Results(study.path).trials.filter(all_failed).to_dicts()]


def _variant_config(row: Mapping[str, Any]) -> VariantConfig:
    return VariantConfig(row["variant"], config_of(row))


def _plan_for_stage(plan: Plan, stage: Sequence[VariantConfig]) -> Plan:
    """The plan with these configurations in place of its listed architectures and its search."""
    variants = []
    for variant in plan.variants:
        listed = {each.config: STUDY for each in stage if each.variant == variant.label}
        variants.append(replace(variant, space=None, listed=listed))
    return replace(plan, variants=variants, notices=[])


def _relaxed(constrained: Config) -> Config:
    """The network with every block filled. The extra blocks stay zero for the usual epochs, and then train as long."""
    architecture, train = constrained
    pattern = uniform(architecture.layers, below=FILLED, above=FILLED)
    return Config(architecture.rewired(pattern), replace(train, epochs=2 * train.epochs, relax_after=train.epochs))
