"""Architecture search for delayed LSTMs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlstm.analysis.answers import answers
    from dlstm.analysis.blocks import Blocks
    from dlstm.analysis.comparison import compare
    from dlstm.models.build import build
    from dlstm.models.flattening import flatten, unflatten
    from dlstm.report.page import report
    from dlstm.results.reader import Results
    from dlstm.runner.api import sweep
    from dlstm.runner.block_study import study_blocks
    from dlstm.spec.architecture import Architecture
    from dlstm.support.errors import DlstmError, SpecError
    from dlstm.tasks.base import NewData, Task
    from dlstm.tasks.batches import Batch
    from dlstm.tasks.data import Data, EncoderData, Split
    from dlstm.tasks.objectives import Classification, Regression
    from dlstm.trained.exporting import export
    from dlstm.trained.predicting import predict

__all__ = [
    "Architecture",
    "Batch",
    "Blocks",
    "Classification",
    "Data",
    "DlstmError",
    "EncoderData",
    "NewData",
    "Regression",
    "Results",
    "SpecError",
    "Split",
    "Task",
    "answers",
    "build",
    "compare",
    "export",
    "flatten",
    "predict",
    "report",
    "study_blocks",
    "sweep",
    "unflatten",
]

# Each name's module, which is imported on first use: torch and Ray take seconds, and most commands need neither.
_MODULES = {
    "Architecture": "spec.architecture",
    "Batch": "tasks.batches",
    "Blocks": "analysis.blocks",
    "Classification": "tasks.objectives",
    "Data": "tasks.data",
    "DlstmError": "support.errors",
    "EncoderData": "tasks.data",
    "NewData": "tasks.base",
    "Regression": "tasks.objectives",
    "Results": "results.reader",
    "SpecError": "support.errors",
    "Split": "tasks.data",
    "Task": "tasks.base",
    "answers": "analysis.answers",
    "build": "models.build",
    "compare": "analysis.comparison",
    "export": "trained.exporting",
    "flatten": "models.flattening",
    "predict": "trained.predicting",
    "report": "report.page",
    "study_blocks": "runner.block_study",
    "sweep": "runner.api",
    "unflatten": "models.flattening",
}

# Python sets `dlstm.report` to the subpackage when that is first imported, which would hide the function.
import_module("dlstm.report")
del globals()["report"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dlstm' has no attribute {name!r}")
    return getattr(import_module(f"dlstm.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
