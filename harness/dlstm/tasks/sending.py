"""What a user's task needs in order to be pickled for the workers."""

import copyreg
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from dlstm.support.errors import DlstmError, shortened
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data


def refuse_unsendable(task: Task, data: Data, task_module: ModuleType) -> None:
    """Prepare for pickling a user's task and its data as Ray will, and raise a DlstmError if that cannot be done."""
    import cloudpickle

    _pickle_library_modules_by_name()
    cloudpickle.register_pickle_by_value(task_module)
    try:
        # With a callback, the arrays are not copied into the pickle.
        cloudpickle.dumps((task, data), protocol=5, buffer_callback=lambda _: False)
    except Exception as error:  # a user's `__reduce__` may raise anything
        cause = f"{type(error).__name__}: {shortened(str(error), 300)}"
        raise DlstmError(
            f"{task_module.__file__}: the task cannot be sent to the workers ({cause}). Its class and its data go to "
            "them by pickle, with every global variable and neighbouring module that their methods use. Make such an "
            "object, for instance an open file or a lock, inside the method that needs it, and do not keep it."
        ) from error


def _pickle_library_modules_by_name() -> None:
    """Let every imported module be pickled by its name, whatever its type.

    With a function that uses a package, cloudpickle pickles each submodule whose name the function mentions anywhere:
    `torch` and `self.classes` bring in `torch.classes`. It can do that only for a plain ModuleType, and many of torch's
    submodules have types of their own.
    """
    for kind in {type(module) for module in list(sys.modules.values())}:
        if issubclass(kind, ModuleType) and kind is not ModuleType and kind.__reduce__ is object.__reduce__:
            copyreg.pickle(kind, _by_name)


def _by_name(module: Any) -> tuple[Any, ...]:
    for name, imported in list(sys.modules.items()):  # `module.__name__` is not always the name that imports it
        if imported is module:
            return import_module, (name,)
    raise TypeError(f"cannot pickle {type(module).__name__!r} object")
