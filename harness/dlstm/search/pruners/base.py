"""What every pruner is."""

from abc import ABC, abstractmethod

from dlstm.search.forecast import Forecast
from dlstm.search.observations import Curve, Observation
from dlstm.search.space import Space
from dlstm.spec.records import Config

MOST_REMEMBERED = 100  # trials; with no limit, each decision of a long search would take longer than the last


class Pruner(ABC):
    """Says which trials a search should stop early.

    To add one, subclass this in a new file, write `should_prune`, and name the class in `dlstm.spec.search.PRUNERS`.
    The tests in `tests/search/test_contracts.py` then cover it. To support a `cost`, it must compare a trial only
    with those whose `space.cost` is no higher.

    Attributes:
        space: What the search may propose.
        forecast: The study's model of final objective values, which is always up to date.
    """

    def __init__(self, space: Space, forecast: Forecast) -> None:
        self.space = space
        self.forecast = forecast

    @abstractmethod
    def should_prune(self, config: Config, epoch: int, curve: Curve) -> bool:
        """Whether to stop the running trial of `config` after `epoch`.

        `curve` has its objective values by epoch, and lower is better. If the trial went on from a checkpoint, the
        first epochs may be missing.
        """

    def observe(self, observation: Observation, curve: Curve) -> None:  # noqa: B027, it is optional
        """Take in a finished trial, of this run or an earlier one. The curve is empty if it diverged or failed."""
