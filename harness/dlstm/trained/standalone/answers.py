"""From the read-out's values to answers. `dlstm predict` and the exported model both use this."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


class AnswerDecoder:
    """Gives the meaning of the read-out's values, which are shaped (positions, size).

    `objective` is as a trial saved it. `classes` are the names of the classes, if they have any.
    """

    def __init__(self, objective: Mapping[str, Any], classes: Sequence[Any] | None) -> None:
        self._objective, self._classes = objective, classes
        self.gives_numbers = objective["answers"] == "number"

    def in_own_units(self, outputs: Tensor) -> Tensor:
        """The number in the target's own units, or the classes' logits as they are."""
        return outputs.double() * self._objective["scale"] + self._objective["mean"] if self.gives_numbers else outputs

    def answers(self, values: Tensor) -> list[Any]:
        """The number or the class at each position, from what `in_own_units` gives."""
        if self.gives_numbers:
            return values[:, 0].tolist()
        indices = values.argmax(dim=1).tolist()
        return [self._classes[index] for index in indices] if self._classes else indices

    def probabilities(self, logits: Tensor) -> list[float]:
        """The probability of each answer. Class weights tilt the logits towards rare classes, and are undone here."""
        weights = torch.tensor(self._objective.get("weights", 1.0))
        return (logits - weights.log()).softmax(dim=1).gather(1, logits.argmax(dim=1, keepdim=True))[:, 0].tolist()
