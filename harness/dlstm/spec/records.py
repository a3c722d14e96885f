"""The records that pass between the driver and its workers.

The *driver* is the one process that chooses trials and writes their rows. A *worker* is a process that trains them.
A *trial* is one configuration trained with one seed on one *variant*: a task with one value for each of its options.

The two sides alternate. The driver sends `Instructions`, and the worker answers with a `WorkerReport`:

    driver -> worker    Instructions    the data of new variants, a TrialSpec for each new trial, and a Decision
                                        about each Epoch of the last report
    worker -> driver    WorkerReport    Events, each with one trial's Epoch, Checkpoint or TrialResult

The pool, the Ray actor and the worker's thread carry both records whole, and never look at a `Decision`.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeAlias

from dlstm.spec.architecture import Architecture
from dlstm.spec.ranking import RANKED_ORIGINS
from dlstm.spec.train import TrainOptions

# Why a trial is trained.
#   tuning    to choose a listed architecture's learning rate
#   search    the search proposed it
#   listed    the sweep file lists its architecture
#   finalist  it is one of the search's best, trained again on a fresh seed
Origin = Literal["tuning", "search", "listed", "finalist"]

# How a trial ended.
#   complete  it ran all its epochs, or stopped improving
#   pruned    the search stopped it as unpromising
#   diverged  its loss was no longer finite
#   failed    it raised an error, or kept killing its worker
Status = Literal["complete", "pruned", "diverged", "failed"]


class Config(NamedTuple):
    """A configuration: everything about a trial but its task and its seed."""

    architecture: Architecture
    train: TrainOptions


class Checkpoint(NamedTuple):
    """A running trial's saved state, from which any worker can continue it."""

    content: bytes  # safetensors


class TrialSpec(NamedTuple):
    """A trial to train."""

    trial: int  # its number, which is unique within a results folder
    variant: str  # the variant's label
    config: Config
    seed: int
    origin: Origin
    checkpoint: Checkpoint | None = None  # None starts from the first epoch

    @property
    def ranked(self) -> bool:
        """Whether it enters the ranking. Only such trials keep their weights, and have their blocks and cost probed."""
        return self.origin in RANKED_ORIGINS

    @property
    def needs_decisions(self) -> bool:
        """Whether each of its epochs counts only once the driver has sent a `Decision` about the one before."""
        return self.origin == "search"


class Decision(Enum):
    """What a trial does after an epoch that it has reported. The scheduler decides, and the trial obeys."""

    CONTINUE = "continue"
    PRUNE = "prune"  # end as it was after that epoch


@dataclass
class Instructions:
    """One message from the driver to a worker."""

    # By label, the `(Task, Data)` of each variant that is new to the worker. Within Ray, a reference to that pair.
    variants: dict[str, Any] = field(default_factory=dict)
    start: list[TrialSpec] = field(default_factory=list)
    decisions: dict[int, Decision] = field(default_factory=dict)  # by trial number


class Epoch(NamedTuple):
    """One epoch of a trial: a row of the `epochs` table."""

    epoch: int  # from 1
    train_loss: float
    valid_loss: float
    valid_score: float  # in the task's metric
    seconds: float


class Block(NamedTuple):
    """The trained weights from one layer to another: a row of the `blocks` table."""

    source: int  # a layer, from 1
    target: int
    offset: int  # how many positions ahead it looks: 0 into the next layer up, and -1 for recurrence
    extra: bool  # whether a plain stack of layers lacks this block
    gated: bool
    rms: float  # the root mean square of its weights
    ablation: float | None  # how far the validation loss rises when the block is set to zero
    rms_input: float  # these four are `rms` for each of the LSTM's gates
    rms_forget: float
    rms_cell: float
    rms_output: float
    opening: float | None  # of a gated block: its gate's mean value


class Growth(NamedTuple):
    """A block's size after one epoch: a row of the `growth` table."""

    epoch: int  # 0 is before training
    source: int
    target: int
    rms: float


class Unit(NamedTuple):
    """One hidden unit of an unconstrained layer: a row of the `units` table."""

    unit: int  # from 1
    lag: float  # the mean number of steps from an input to this unit's response


class Tap(NamedTuple):
    """The trained weights that read one tap of a delay line: a row of the `taps` table."""

    line: Literal["input", "output"]
    tap: int  # from 1, the oldest
    offset: int  # the latest input that reaches an answer through this tap, counted from the answered position
    rms: float  # the root mean square of the weights
    ablation: float | None  # how far the loss on one validation batch rises when the tap is held at its mean


class ScoredPart(NamedTuple):
    """The score on a run of neighbouring test sequences or positions: a row of the `test_parts` table."""

    part: int  # from 1
    positions: int  # how many are scored
    score: float


class MeasuredCost(NamedTuple):
    """What a trained model costs to run. Times are in microseconds."""

    forward_us: float  # for each input position of a batch
    training_us: float  # likewise, for a whole training step
    stream_us: float | None  # for one streamed input; None if the network cannot stream
    peak_bytes: int  # during a training step


@dataclass
class TrialResult:
    """A trial's last update: how it ended, and all that was measured."""

    status: Status
    error: str | None = None
    epochs: list[Epoch] = field(default_factory=list)
    best: Epoch | None = None  # by validation score; everything below is measured on this epoch's weights
    test_score: float | None = None
    blocks: list[Block] = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    taps: list[Tap] = field(default_factory=list)
    test_parts: list[ScoredPart] = field(default_factory=list)
    cost: MeasuredCost | None = None
    weights: bytes | None = None  # safetensors
    backend: str | None = None
    device: str | None = None
    processor: str | None = None
    seconds: float = 0.0  # since its worker started it


# What a trial reports: any number of epochs and checkpoints, and then one result.
TrialUpdate: TypeAlias = Epoch | Checkpoint | TrialResult


class Event(NamedTuple):
    """An update, with the number of the trial that it is about."""

    trial: int
    update: TrialUpdate


class WorkerReport(NamedTuple):
    """One message from a worker to the driver."""

    events: list[Event]  # oldest first
    notices: list[str]  # for the user, such as that a slower back end had to be used
