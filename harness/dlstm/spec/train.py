"""The `train` section of a sweep file: how every architecture is fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from dlstm.spec.fields import Options, choice, number, whole

FLOAT32_LIMIT = 3e38
learning_rate_rule = number(0, FLOAT32_LIMIT, above=True)


@dataclass(frozen=True)
class TrainOptions(Options):
    """The training options. A task's card overrides these defaults, and a sweep file overrides the card."""

    epochs: Annotated[int, whole(1, 1_000_000)] = 30
    batch_size: Annotated[int, whole(1, 1_000_000)] = 64
    learning_rate: Annotated[float, learning_rate_rule] = 3e-3
    schedule: Annotated[str, choice("cosine", "constant")] = "cosine"
    patience: Annotated[int, whole(1, 1_000_000)] = 10
    monitor: Annotated[str, choice("both", "score")] = "both"
    block_penalty: Annotated[float, number(0, FLOAT32_LIMIT)] = 0.0
    relax_after: Annotated[int, whole(0, 1_000_000)] = 0
    clip_norm: Annotated[float, number(0, FLOAT32_LIMIT, above=True)] = 1.0
    precision: Annotated[str, choice("fp32", "tf32", "bf16")] = "fp32"
    threads: Annotated[int, whole(1, 1024)] = 1

    def rate_in(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 1. The schedule starts again when the extra blocks are freed."""
        if self.schedule == "constant":
            return self.learning_rate
        if epoch <= self.relax_after:
            start, end = 0, self.relax_after
        else:
            start, end = self.relax_after, self.epochs
        return self.learning_rate * (1 + math.cos(math.pi * (epoch - 1 - start) / (end - start))) / 2


# The options that the first release lacked, each with the value under which training is as it was without the option.
EARLIER_VALUES: dict[str, Any] = {"relax_after": 0, "monitor": "score"}

# Each option's column in the `trials` table, where `epochs` counts those that were run.
TRAIN_COLUMNS = {field.name: field.name for field in fields(TrainOptions)} | {"epochs": "max_epochs"}


def values_by_option(trains: Sequence[TrainOptions]) -> dict[str, list[Any]]:
    """The values that each option takes in a grid, sorted."""
    return {name: sorted({vars(train)[name] for train in trains}) for name in vars(trains[0])}
