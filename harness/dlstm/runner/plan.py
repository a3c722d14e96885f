"""A sweep file resolved against its tasks, their data and its results folder. Mistakes are found before any trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlstm.results.folder import Folder
from dlstm.runner.config_ids import ConfigIds, declared_by_user, options_in_id
from dlstm.runner.defaults import FolderDefaults, TaskChoice, default_options
from dlstm.runner.resuming import EarlierRuns, RecordedVariant
from dlstm.runner.variant import Variant, plain_options
from dlstm.search.space import Space
from dlstm.spec.grid import refuse_too_many, task_labels
from dlstm.spec.records import Config
from dlstm.spec.sweep import Sweep
from dlstm.spec.train import TRAIN_COLUMNS, TrainOptions, overridden
from dlstm.support.errors import SpecError, within
from dlstm.support.memory import refuse_if_too_large
from dlstm.tasks.base import Task
from dlstm.tasks.cards import Card, find_card
from dlstm.tasks.data import Data
from dlstm.tasks.scoring import with_scoring
from dlstm.training.memory_estimate import PROCESS_BYTES, trial_bytes


@dataclass(frozen=True)
class Plan:
    """All that a sweep will train."""

    source: dict[str, Any]  # the sweep file after any --set
    sweep: Sweep
    variants: list[Variant]
    notices: list[str] = field(default_factory=list)  # for the user: the options that come from the results folder
    base: Path = Path()  # the folder that the sweep's relative paths start from

    @property
    def most_trials(self) -> int:
        """The number of trials, if no search ends early."""
        return sum(sum(variant.trial_counts(self.sweep.seeds).values()) for variant in self.variants)

    @property
    def threads(self) -> int:
        """The cores that a worker needs."""
        return max(train.threads for variant in self.variants for train in variant.trains)

    def bytes_a_worker(self) -> int:
        """The memory that a worker needs for the largest trial."""
        sizes = (trial_bytes(config, each.data) for each in self.variants for _, config in each.largest_configs())
        return PROCESS_BYTES + max(sizes)

    def refuse_what_cannot_fit(self) -> None:
        """Refuse a configuration that needs more memory than this machine has."""
        remedy = "Lower its width or params, the batch size, or the length of the sequences."
        for variant in self.variants:
            for sweep_field, config in variant.largest_configs():
                architecture = config.architecture
                described = f"{architecture.name} (width {architecture.width}, {variant.params(architecture):,} params)"
                needed = PROCESS_BYTES + trial_bytes(config, variant.data)
                refuse_if_too_large(sweep_field, described, needed, remedy)


def make_plan(source: dict[str, Any], sweep: Sweep, base: Path, folder: Folder | None = None) -> Plan:
    """The plan of a sweep whose relative paths start from `base`.

    If `folder` already has trials, the options that the sweep leaves unset are taken from it, and a sweep whose results
    would be unlike those is refused.
    """
    earlier = EarlierRuns.of(folder)
    sections = _task_sections(sweep, base)
    sweep.refuse_too_many(sum(card.count(given) for card, given in sections))
    choices = _task_choices(sections)
    defaults = FolderDefaults()
    recorded: Sequence[RecordedVariant | None]
    if earlier is None:
        labels = _labels(choices)
        recorded = [None] * len(choices)
    else:
        if len(choices) < len(earlier.variants):
            choices = _task_choices([(card, defaults.with_grids(card, given, earlier)) for card, given in sections])
        matches = earlier.matching(_labels(choices))
        choices = [defaults.task(choice, match) for choice, match in zip(choices, matches, strict=True)]
        labels = [match.label for match in matches]
        recorded = matches
    sweep.refuse_too_many(len(choices))

    variants = []
    for label, choice, data, match in zip(labels, choices, _load(choices, base), recorded, strict=True):
        variants.append(_variant(label, choice, data, sweep, match, defaults))
        _refuse_hidden_lookahead(variants[-1])
    if earlier is not None:
        refuse_unlike_folder(variants, earlier)
    plan = Plan(source, sweep, variants, defaults.notices(), base)
    refuse_too_many("the sweep", plan.most_trials)
    return plan


def refuse_unlike_folder(variants: Sequence[Variant], earlier: EarlierRuns) -> None:
    """Refuse variants whose results would be unlike those of a folder's earlier runs."""
    for variant, recorded in zip(variants, earlier.matching([each.label for each in variants]), strict=True):
        earlier.refuse_unlike(recorded, variant.protocol, default_options(variant.card), variant.data.notes)
        earlier.refuse_other_classes(recorded, variant.data.codebook.get("classes"))


def _task_sections(sweep: Sweep, base: Path) -> list[tuple[Card, dict[str, Any]]]:
    """Each entry of the sweep's `task`, as its card and the options that it gives."""
    cards: dict[str, Card] = {}
    sections = []
    for section in sweep.tasks:
        name = section["name"]
        if str(name) not in cards:
            with within("task"):
                cards[str(name)] = find_card(name, base)
        sections.append((cards[str(name)], {key: value for key, value in section.items() if key != "name"}))
    return sections


def _task_choices(sections: Sequence[tuple[Card, Mapping[str, Any]]]) -> list[TaskChoice]:
    choices = {}  # by their text, since a user's options may be unhashable
    for card, given in sections:
        for task in card.tasks(given):
            choices[f"{card.name} {task!r}"] = TaskChoice(card, task, set(given))
    return list(choices.values())


def _labels(choices: Sequence[TaskChoice]) -> list[str]:
    labels = task_labels([(choice.card.name, plain_options(choice.task)) for choice in choices])
    if len(set(labels)) < len(labels):
        raise SpecError("task", labels, "two different tasks have one name. Rename a card or a class.")
    return labels


def _load(choices: Sequence[TaskChoice], base: Path) -> list[Data]:
    """The data of each. The variants of one class load together, so that they can share a file."""
    loaded: dict[int, Data] = {}
    with within("task"):
        for kind in dict.fromkeys(choice.card.kind for choice in choices):
            indices = [index for index, choice in enumerate(choices) if choice.card.kind is kind]
            tasks = [choices[index].task for index in indices]
            for index, task, data in zip(indices, tasks, choices[indices[0]].card.load(tasks, base), strict=True):
                loaded[index] = with_scoring(data, _our_option(task, "metric"), _our_option(task, "class_weights"))
    return [loaded[index] for index in range(len(choices))]


def _our_option(task: Task, name: str) -> Any:
    """The value of an option that every task has, unless a user's class uses that name for something else."""
    return None if declared_by_user(type(task), name) else getattr(task, name)


def _variant(
    label: str, choice: TaskChoice, data: Data, sweep: Sweep, recorded: RecordedVariant | None, defaults: FolderDefaults
) -> Variant:
    card, task = choice.card, choice.task
    usual = {"batch_size": data.batch_size or TrainOptions.batch_size, **card.train}
    trains = [TrainOptions(**overridden(usual, section)) for section in sweep.trains]
    budgets = sweep.params or [card.params]
    options, train_options = plain_options(task), list(TRAIN_COLUMNS)
    if recorded is not None:
        budgets = sweep.params or defaults.params(card, recorded)
        trains = defaults.trains(card, sweep.trains, trains, recorded)
        options, train_options = recorded.written_options, list(recorded.protocol["train"])
    config_ids = ConfigIds(card.name, options_in_id(card.kind, options, default_options(card)), train_options)

    trains = list(dict.fromkeys(trains))
    for train in trains:
        if train.relax_after >= train.epochs:
            problem = f"leaves none of the {train.epochs} epochs. Lower it."
            raise SpecError("train.relax_after", train.relax_after, problem)

    sizes = data.features, data.objective.size
    listed: dict[Config, str] = {}
    for sweep_field, architecture, has_width in sweep.listed:
        sized = [architecture] if has_width else [architecture.fitted(budget, *sizes) for budget in budgets]
        for each in sized:
            for train in trains:
                listed.setdefault(Config(each, train), sweep_field)
    space = Space(sweep.search, budgets, trains, sizes) if sweep.search else None
    recorded_options = None if recorded is None else recorded.written_options
    return Variant(label, card, task, data, budgets, trains, listed, space, config_ids, recorded_options)


def _refuse_hidden_lookahead(variant: Variant) -> None:
    most = variant.data.most_lookahead
    lookahead = max((config.architecture.lookahead or 0 for _, config in variant.largest_configs()), default=0)
    if most is not None and lookahead > most:
        problem = f"windows end too soon for a lookahead of {lookahead}. Raise it to at least {lookahead}."
        raise SpecError("task.context", most, problem)
