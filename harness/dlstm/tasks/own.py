"""A user's own task, named as `my_task.py:MyTask`: running its file, and making its class ready for a sweep."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dlstm.spec.files import locate, split_own_name
from dlstm.support.errors import DlstmError, SpecError, shortened, suggestion
from dlstm.support.files import read_text
from dlstm.tasks.base import Task
from dlstm.tasks.batches import Batches, Uploader
from dlstm.tasks.data import Data
from dlstm.tasks.inheritance import with_inherited_options
from dlstm.tasks.neighbours import Neighbours
from dlstm.tasks.sending import refuse_unsendable

# The modules of the task files, by name. Workers may lack the files, so these must be pickled by value.
user_modules: dict[str, ModuleType] = {}


@dataclass(frozen=True)
class OwnTask:
    """A user's task class, with the code that it came from."""

    kind: type[Task]
    checksum: str  # of the task file's code, without its comments and layout
    module: ModuleType
    neighbours: Neighbours

    def load(self, task: Task, base: Path) -> Data:
        """The data of one variant, once it is known to suit the encoder and to be able to reach the workers."""
        file = self.neighbours.task_file
        with running_user_code(self.neighbours):
            data = task.load(base)
            if not isinstance(data, Data):
                raise DlstmError(f"{file}: `load` returned {type(data).__name__}. Return a dlstm.Data.")
            inputs, _, lengths = Batches(data.valid, data.objective, Uploader()).by_length[-1].take()
            shape = tuple(task.encoder(data)(inputs, lengths).shape)
        if shape != (*inputs.shape[:2], data.features):
            problem = f"the encoder gives {shape}, but `features` is {data.features}."
            raise DlstmError(f"{file}: {problem} Make it give (batch, time, features).")
        refuse_unsendable(task, data, self.module)
        return data


def neighbour_modules(task_file: Path) -> list[Path]:
    """The Python files beside a task file that it imports, directly or through each other. None of them is run.

    The paths are inside `task_file.resolve().parent`. Modules that need a change to `sys.path` are not among them.
    """
    return list(Neighbours(task_file.resolve()).files())


def load_own(name: str, base: Path, card_options: Callable[[type], Mapping[str, Any]]) -> OwnTask:
    """The task that `name` stands for, from a fresh run of its file.

    `card_options` gives the defaults that a built-in task has in its card, for a class that derives from one.
    """
    file, class_name = split_own_name(name) or (name, "")
    path = locate(file, base, "name")
    if not path.is_file():
        remedy = "Give its path from the sweep file's folder, or from the working folder."
        raise SpecError("name", name, f"there is no file {shortened(file)}. {remedy}")
    path = path.resolve()
    neighbours = Neighbours(path)
    with running_user_code(neighbours):
        tree = ast.parse(read_text(path), str(path))
        checksum = hashlib.sha256(ast.dump(tree).encode()).hexdigest()
        module = ModuleType(f"dlstm_task_{checksum[:12]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        neighbours.run(tree, module)
        kind = with_inherited_options(_task_class(module, class_name, name), card_options)
    user_modules[module.__name__] = module
    return OwnTask(kind, checksum, module, neighbours)


def _task_class(module: ModuleType, class_name: str, name: str) -> type[Task]:
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task) and value is not Task
    }
    if class_name not in classes:
        remedy = suggestion(class_name, classes) if classes else "Define one as `class MyTask(dlstm.Task)`."
        raise SpecError("name", name, f"after the colon, name a subclass of dlstm.Task in that file. {remedy}")
    kind = classes[class_name]
    if "load" in kind.__abstractmethods__:
        raise SpecError("name", name, "has no `load`. Add `def load(self, base)`, which returns a dlstm.Data.")
    if kind.__abstractmethods__:
        missing = ", ".join(sorted(kind.__abstractmethods__))
        raise SpecError("name", name, f"is abstract. Define {missing}, or name a subclass that does.")
    return kind


@contextmanager
def running_user_code(neighbours: Neighbours) -> Iterator[None]:
    """A context in which a task's neighbours can be imported, and an exception becomes a message with its line."""
    try:
        with neighbours.importable():
            yield
    except DlstmError:
        raise
    except Exception as error:
        user_files = {str(path) for path in (neighbours.task_file, *neighbours.files())}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in user_files]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else neighbours.task_file
        raise DlstmError(f"{place}: {type(error).__name__}: {error}") from error
