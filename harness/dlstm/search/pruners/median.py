"""The pruners `median` and `optuna`, which differ only in their warm-up."""

from collections import deque

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from dlstm.search.forecast import Forecast
from dlstm.search.observations import Curve, Observation
from dlstm.search.optuna_study import new_optuna_study
from dlstm.search.pruners.base import MOST_REMEMBERED, Pruner
from dlstm.search.space import Space
from dlstm.spec.records import Config


class MedianPruner(Pruner):
    """Optuna's median pruner, after a warm-up. It compares a trial with complete trials alone."""

    def __init__(self, space: Space, forecast: Forecast) -> None:
        super().__init__(space, forecast)
        self._pruner = optuna.pruners.MedianPruner(n_warmup_steps=self.warm_up_epochs())
        self._study = new_optuna_study()
        self._trials_in_study = 0
        self._latest: deque[FrozenTrial] = deque(maxlen=MOST_REMEMBERED // 2)

    def warm_up_epochs(self) -> int:
        """The first epoch after which a trial can be stopped: a fifth of the shortest trial, and at least 2."""
        shortest = min(train.epochs for train in self.space.trains)
        return max(shortest // 5, 2)

    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        """Whether the trial's best value so far is worse than the median of the complete trials in this epoch."""
        return self._pruner.prune(self._study, create_trial(state=TrialState.RUNNING, intermediate_values=dict(curve)))

    def observe(self, observation: Observation, curve: Curve) -> None:
        """Remember a complete trial. A full study is first cut down to its later half."""
        if observation.status != "complete":
            return
        if self._trials_in_study == MOST_REMEMBERED:
            self._study = new_optuna_study(self._latest)
            self._trials_in_study = len(self._latest)
        trial = create_trial(value=observation.value, intermediate_values=dict(curve))
        self._latest.append(trial)
        self._study.add_trial(trial)
        self._trials_in_study += 1


class OptunaDefaultPruner(MedianPruner):
    """The median pruner as Optuna sets it up by default."""

    def warm_up_epochs(self) -> int:
        """No warm-up."""
        return 0
