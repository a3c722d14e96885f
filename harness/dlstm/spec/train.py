"""The `train` section of a sweep file: how every architecture is fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from dlstm.spec.fields import Options, choice, match_keys, number, whole
from dlstm.support.errors import SpecError

FLOAT32_LIMIT = 3e38
learning_rate_rule = number(0, FLOAT32_LIMIT, above=True)
_epochs_rule = whole(1, 1_000_000)
PLATEAU = "plateau"  # the schedule that trains until the network stops improving; `epochs` is then its budget


@dataclass(frozen=True)
class TrainOptions(Options):
    """The training options. A task's card overrides these defaults, and a sweep file overrides the card."""

    epochs: Annotated[int, _epochs_rule] = 30
    batch_size: Annotated[int, whole(1, 1_000_000)] = 64
    learning_rate: Annotated[float, learning_rate_rule] = 3e-3
    schedule: Annotated[str, choice("cosine", "constant", PLATEAU)] = "cosine"
    patience: Annotated[int, whole(1, 1_000_000)] = 10
    monitor: Annotated[str, choice("both", "score")] = "both"
    block_penalty: Annotated[float, number(0, FLOAT32_LIMIT)] = 0.0
    relax_after: Annotated[int, whole(0, 1_000_000)] = 0
    clip_norm: Annotated[float, number(0, FLOAT32_LIMIT, above=True)] = 1.0
    precision: Annotated[str, choice("fp32", "tf32", "bf16")] = "fp32"
    threads: Annotated[int, whole(1, 1024)] = 1

    def rate_in(self, epoch: int) -> float:
        """The rate of an epoch, counted from 1, under `cosine` or `constant`.

        The schedule starts again when the extra blocks are freed.
        """
        if self.schedule == "constant":
            return self.learning_rate
        if epoch <= self.relax_after:
            start, end = 0, self.relax_after
        else:
            start, end = self.relax_after, self.epochs
        return self.learning_rate * (1 + math.cos(math.pi * (epoch - 1 - start) / (end - start))) / 2


def parse_train(section: Mapping[str, Any]) -> dict[str, Any]:
    """The checked options that a `train` section gives. `max_epochs: N` stands for `schedule: plateau, epochs: N`."""
    given = match_keys(section, [*TRAIN_COLUMNS, "max_epochs"])
    if "max_epochs" in given:
        budget = _epochs_rule("max_epochs", given.pop("max_epochs"))
        for name in ("epochs", "schedule"):
            if name in given and given[name] != PLATEAU:
                remedy = f"Remove one of the two, as with --set train.{name}=null."
                raise SpecError("max_epochs", budget, f"takes the place of {name}: {given[name]}. {remedy}")
        given |= {"schedule": PLATEAU, "epochs": budget}
    checked = TrainOptions.parse(given)
    return {name: getattr(checked, name) for name in given}


def overridden(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of two parsed `train` sections, of which `given` has the last word.

    A default `max_epochs` gives way as a whole to a number of `epochs`, or to another schedule.
    """
    asks_for_fixed_schedule = given["schedule"] != PLATEAU if "schedule" in given else "epochs" in given
    if defaults.get("schedule") == PLATEAU and asks_for_fixed_schedule:
        return {**defaults, "schedule": TrainOptions.schedule, "epochs": TrainOptions.epochs, **given}
    return {**defaults, **given}


# The options that the first release lacked, each with the value under which training is as it was without the option.
EARLIER_VALUES: dict[str, Any] = {"relax_after": 0, "monitor": "score"}

# Each option's column in the `trials` table, where `epochs` counts those that were run.
TRAIN_COLUMNS = {field.name: field.name for field in fields(TrainOptions)} | {"epochs": "max_epochs"}


def values_by_option(trains: Sequence[TrainOptions]) -> dict[str, list[Any]]:
    """The values that each option takes in a grid, sorted."""
    return {name: sorted({vars(train)[name] for train in trains}) for name in vars(trains[0])}
