"""The `config` id, which rows share when they differ only in their seed.

Results folders hold these ids, so the id of a configuration must be the same in every release. An option that dlstm has
gained since the ids were fixed is therefore left out while it has its default.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from dlstm.spec.records import Config
from dlstm.spec.train import TrainOptions
from dlstm.tasks.base import Task

# The options that are always part of an id. Never add to these.
_FIXED_TRAIN_OPTIONS = {
    *("epochs", "batch_size", "learning_rate", "schedule", "patience"),
    *("block_penalty", "clip_norm", "precision", "threads"),
}
_FIXED_TASK_OPTIONS = {
    *("length", "samples", "eval_samples", "data_seed", "vocabulary", "past", "future", "gamma"),
    *("treebank", "characters", "word_embedding", "character_embedding", "word_dropout", "dropout", "vectors"),
    *("corpus", "mask_rate", "embedding"),
    *("path", "target", "context", "target_type", "inputs", "sequence", "window"),
    *("missing", "separator", "decimal", "encoding", "row_names"),
}


@dataclass(frozen=True)
class ConfigIds:
    """Makes the ids of one task variant."""

    task_name: str
    task_options: Mapping[str, Any]  # from `options_in_id`
    train_options: Collection[str]  # those that the results folder began with; others cannot vary in it

    def of(self, config: Config) -> str:
        """The id of a configuration."""
        train = {
            name: value
            for name, value in vars(config.train).items()
            if name in _FIXED_TRAIN_OPTIONS or (name in self.train_options and value != getattr(TrainOptions, name))
        }
        described = [self.task_name, self.task_options, config.architecture.name, train]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:12]


def options_in_id(kind: type[Task], options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a task's options that are part of its ids. An option that a user's class declares always is."""
    return {
        name: value
        for name, value in options.items()
        if name in _FIXED_TASK_OPTIONS or declared_by_user(kind, name) or value != defaults.get(name)
    }


def declared_by_user(kind: type[Task], name: str) -> bool:
    """Whether a task's option or attribute of this name comes from a class that is not dlstm's."""
    for owner in kind.__mro__:
        if name in vars(owner) or name in vars(owner).get("__annotations__", {}):
            return not owner.__module__.startswith("dlstm.")
    return True
