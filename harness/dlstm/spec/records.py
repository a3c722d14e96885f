"""What a driver and its workers send each other."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from dlstm.spec.architecture import Architecture
from dlstm.spec.ranking import RANKED_ORIGINS
from dlstm.spec.train import TrainOptions

Origin = Literal["tuning", "search", "listed", "finalist"]
Status = Literal["complete", "pruned", "diverged", "failed"]


class Config(NamedTuple):
    """Everything about a trial but its task and its seed."""

    architecture: Architecture
    train: TrainOptions


class Checkpoint(NamedTuple):
    content: bytes  # safetensors


class TrialSpec(NamedTuple):
    trial: int
    variant: str  # of the task
    config: Config
    seed: int
    origin: Origin
    checkpoint: Checkpoint | None = None  # to go on from

    @property
    def ranked(self) -> bool:
        """Only these are worth their weights, ablations and other measurements."""
        return self.origin in RANKED_ORIGINS


class Epoch(NamedTuple):
    epoch: int  # from 1
    train_loss: float
    valid_loss: float
    valid_score: float
    seconds: float


class Block(NamedTuple):
    source: int  # from 1
    target: int
    offset: int
    extra: bool
    gated: bool
    rms: float
    ablation: float | None
    rms_input: float
    rms_forget: float
    rms_cell: float
    rms_output: float
    opening: float | None


class Growth(NamedTuple):
    epoch: int  # 0: before training
    source: int
    target: int
    rms: float


class Unit(NamedTuple):
    unit: int  # from 1
    lag: float


class ScoredPart(NamedTuple):
    """A run of neighbouring test sequences."""

    part: int  # from 1
    positions: int  # that are scored
    score: float


class MeasuredCost(NamedTuple):
    forward_us: float  # for each input position of a batch
    training_us: float
    stream_us: float | None
    peak_bytes: int


@dataclass
class TrialResult:
    status: Status
    error: str | None = None
    epochs: list[Epoch] = field(default_factory=list)
    best: Epoch | None = None
    test_score: float | None = None
    blocks: list[Block] = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    test_parts: list[ScoredPart] = field(default_factory=list)
    cost: MeasuredCost | None = None
    weights: bytes | None = None  # safetensors
    backend: str | None = None
    device: str | None = None
    processor: str | None = None
    seconds: float = 0.0  # since its worker started it


TrialUpdate: TypeAlias = Epoch | Checkpoint | TrialResult


class Event(NamedTuple):
    trial: int
    news: TrialUpdate


class WorkerReport(NamedTuple):
    events: list[Event]
    notices: list[str]  # for the user
