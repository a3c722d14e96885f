"""What a sweep takes from the results folder that it resumes, and the changes under which it may not resume.

The manifest holds a *protocol* for each task variant: everything that must stay the same for old and new rows to be
comparable. Its keys are those of `Variant.protocol`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from dlstm.results.folder import Folder
from dlstm.results.manifest import has_lost_protocols
from dlstm.results.reader import Results, reading
from dlstm.spec.train import EARLIER_VALUES
from dlstm.support.errors import NO_VALUE, DlstmError, SpecError

MODULES = "task modules"
_REMEDY = "Use a new folder, or undo the change. More trials, seeds or architectures can be added."
_MOST_NOTES = 4
_SHOWN_BY_THE_CHECKSUM = ("time", "metric", "class_weights")  # options that change nothing unless they change the data
_LEGACY_NUMBER_NOTE = ": the target, numbers"  # in a table's first note, before results format 3


class RecordedVariant(NamedTuple):
    """A task variant as a manifest has it."""

    label: str
    protocol: dict[str, Any]
    notes: Sequence[str]

    @property
    def task_name(self) -> str:
        """The name of its card or class."""
        return self.protocol["task"]["name"]

    @property
    def written_options(self) -> dict[str, Any]:
        """Its task options as they were written down."""
        return {name: value for name, value in self.protocol["task"].items() if name != "name"}

    @property
    def task_options(self) -> dict[str, Any]:
        """Its task options, with any that today's dlstm needs in order to do what an earlier one did by default."""
        options = self.written_options
        if "class_weights" in options or "target_type" not in options:
            return options
        # A table from before results format 3. Its classes had equal weights, and any three numbers were regressed.
        if self.notes and _LEGACY_NUMBER_NOTE in self.notes[0]:
            return options | {"target_type": "number"}
        return options | {"class_weights": "none"}

    @property
    def train_options(self) -> dict[str, list[Any]]:
        """The values of each training option, also of those that did not exist when the folder was begun."""
        return {name: [value] for name, value in EARLIER_VALUES.items()} | self.protocol["train"]

    def upgraded_protocol(self, current: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Its protocol as today's dlstm would have written it, to be compared with the `current` one.

        `defaults` are those of the task's options, which stand in for any that are newer than the folder.
        """
        newer_options = {
            name: value if name in _SHOWN_BY_THE_CHECKSUM else defaults.get(name)
            for name, value in current["task"].items()
        }
        protocol = self.protocol | {
            "task": newer_options | {"name": self.task_name, **self.task_options},
            "train": current["train"] | self.train_options,
        }
        protocol.setdefault(MODULES, current[MODULES])
        if protocol["search"] is not None:  # format 1 also recorded the pruner
            protocol["search"] = {name: values for name, values in protocol["search"].items() if name != "pruner"}
        return protocol


@dataclass(frozen=True)
class EarlierRuns:
    """The task variants of a results folder that already has trials."""

    path: Path
    variants: list[RecordedVariant]

    @classmethod
    def of(cls, folder: Folder | None) -> Self | None:
        """None if there is no such folder. Before its first row, a folder takes any sweep.

        A folder that has lost its manifest or a table's file is refused.
        """
        if folder is None or not (folder.manifest_file.exists() or folder.has_results()):
            return None
        results = Results(folder.path)
        if reading([results], results.snapshot).last_batch < 1:
            return None
        manifest = results.manifest
        if has_lost_protocols(manifest):
            problem = "its manifest was lost, and `dlstm repair` could not rebuild the record of the data and options."
            remedy = "Train further trials in a new folder. This one still opens, and its models still predict."
            raise DlstmError(f"{folder.path} cannot be resumed: {problem} {remedy}")
        notes = manifest.get("notes", {})
        variants = [RecordedVariant(label, each, notes.get(label, [])) for label, each in manifest["variants"].items()]
        return cls(folder.path, variants)

    def task_option_values(self, task_name: str) -> dict[str, list[Any]]:
        """The distinct values of each option, over the variants of one task."""
        values: dict[str, list[Any]] = {}
        for variant in self.variants:
            if variant.task_name == task_name:
                for name, value in variant.task_options.items():
                    if value not in values.setdefault(name, []):
                        values[name].append(value)
        return values

    def matching(self, labels: Sequence[str]) -> list[RecordedVariant]:
        """The recorded variant for each of a sweep's: by label, or in order if some labels have changed."""
        by_label = {variant.label: variant for variant in self.variants}
        if len(labels) != len(by_label):
            raise SpecError("task", list(labels), f"{self.path} holds results for {list(by_label)}. {_REMEDY}")
        return [by_label[label] for label in labels] if by_label.keys() == set(labels) else self.variants

    def refuse_unlike(
        self, recorded: RecordedVariant, protocol: dict[str, Any], defaults: Mapping[str, Any], notes: Sequence[str]
    ) -> None:
        """Refuse a variant whose results would be unlike the recorded ones, naming the first difference."""
        old = recorded.upgraded_protocol(protocol, defaults)
        if old["search"] is None and "learning_rate" not in (protocol["search"] or {}):
            old["search"] = protocol["search"]  # a first search leaves the listed architectures as they were

        changed_files = [file for file, _, _ in _differences("", old[MODULES], protocol[MODULES])]
        if changed_files:
            problem = f"this file of the task has changed since {self.path} was begun, so the results would be unlike."
            raise SpecError("task module", changed_files[0], f"{problem} Use a new folder, or undo the change.")
        differences = list(_differences("", {key: old[key] for key in protocol}, protocol))
        if not differences:
            return
        field, was, value = differences[0]
        if field == "data checksum":
            raise SpecError(field, value, self._why_the_data_differs(recorded.notes, notes))
        if field == "task code checksum":
            problem = f"the task's code has changed since {self.path} was begun, so the results would be unlike."
            raise SpecError(field, value, f"{problem} Use a new folder, or undo the change.")
        raise SpecError(field, value, f"{self.path} holds results for {was!r}, which are unlike these. {_REMEDY}")

    def refuse_other_classes(self, recorded: RecordedVariant, classes: Sequence[Any] | None) -> None:
        """Refuse classes whose names are not those that the folder's models answer with. No checksum covers those."""
        if not classes:
            return
        results = Results(self.path)
        trials = results.trials.filter(variant=recorded.label)["trial"]
        trial = next((each for each in trials if results.has_weights(each)), None)
        if trial is None:
            return
        before = results.description(trial)["codebook"].get("classes") or []
        for old, new in zip(before, classes, strict=False):
            if str(old) != str(new):
                problem = f"is now read under this name, and the models in {self.path} answer {old!r}."
                raise SpecError("task class", new, f"{problem} Use a new folder.")

    def _why_the_data_differs(self, old_notes: Sequence[str], notes: Sequence[str]) -> str:
        new_notes = [note for note in notes if note not in old_notes]
        # A column's mean and deviation follow from most other changes, so they explain the least.
        new_notes.sort(key=lambda note: "standardised" in note and ";" not in note)
        problem = f"the data has changed since {self.path} was begun, or is now read differently."
        if new_notes:
            problem += f" Unlike then: {'. '.join(new_notes[:_MOST_NOTES])}."
        return f"{problem} Use a new folder. The old one still opens, and its models still predict."


def _differences(field: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each field that differs between two nests of dicts, with its old and its new value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{field}.{key}" if field else key, old.get(key), new.get(key))
    elif old != new:
        yield field, _without_brackets(old), NO_VALUE if new is None else _without_brackets(new)


def _without_brackets(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value
