"""Architecture search for delayed LSTMs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlstm.models.build import build
    from dlstm.models.flattening import flatten, unflatten
    from dlstm.results.reader import Results
    from dlstm.search.api import sweep
    from dlstm.spec.architecture import Architecture
    from dlstm.spec.errors import DlstmError, SpecError

__all__ = ["Architecture", "DlstmError", "Results", "SpecError", "build", "flatten", "sweep", "unflatten"]

# Imported on first use: torch and Ray take seconds to load, and most commands need neither.
_HOMES = {
    "Architecture": "spec.architecture",
    "DlstmError": "spec.errors",
    "Results": "results.reader",
    "SpecError": "spec.errors",
    "build": "models.build",
    "flatten": "models.flattening",
    "sweep": "search.api",
    "unflatten": "models.flattening",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dlstm' has no attribute {name!r}")
    return getattr(import_module(f"dlstm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
