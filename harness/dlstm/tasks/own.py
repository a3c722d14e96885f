"""A user's own task, named as `my_task.py:MyTask`."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from dlstm.spec.files import locate
from dlstm.support.errors import DlstmError, SpecError, suggestion
from dlstm.support.files import read_text
from dlstm.tasks.base import Task
from dlstm.tasks.neighbours import Neighbours

# The task files, and the modules beside them that they import. Workers get these by value, since they lack the files.
user_modules: dict[str, ModuleType] = {}


def is_own(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py") or name.endswith(".py")


def neighbour_modules(task_file: Path) -> list[Path]:
    """The Python files beside a task file that it imports, directly or through each other. None of them is run.

    The paths are inside `task_file.resolve().parent`.
    """
    return list(Neighbours(task_file.resolve()).files())


def load_own(name: str, base: Path) -> tuple[type[Task], str]:
    """The class, and a checksum of its file's code that ignores comments and layout."""
    file, _, class_name = name.rpartition(":") if not name.endswith(".py") else (name, "", "")
    if not (path := locate(file, base).resolve()).is_file():
        raise SpecError("name", name, f"there is no file {file}. Give its path from the sweep file's folder.")
    with blaming(path):
        code = ast.parse(read_text(path), str(path))
        checksum = hashlib.sha256(ast.dump(code).encode()).hexdigest()
        module = _run(code, path, f"dlstm_task_{checksum[:12]}")
    tasks = {key: kind for key, kind in vars(module).items() if isinstance(kind, type) and issubclass(kind, Task)}
    tasks.pop("Task", None)
    if class_name not in tasks:
        remedy = suggestion(class_name, tasks) if tasks else "Define one as `class MyTask(dlstm.Task)`."
        raise SpecError("name", name, f"after the colon, name a subclass of dlstm.Task in that file. {remedy}")
    kind = tasks[class_name]
    if kind.__abstractmethods__:
        raise SpecError("name", name, "has no `load`. Add `def load(self, base)`, which returns a dlstm.Data.")
    with blaming(path):
        return kind if "__dataclass_fields__" in vars(kind) else dataclass(frozen=True, kw_only=True)(kind), checksum


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn an exception that passed through a user's file into a message with its line."""
    try:
        yield
    except DlstmError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise DlstmError(f"{place}: {type(error).__name__}: {error}") from error


def _run(code: ast.Module, path: Path, name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__, before = str(path), set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(code, str(path), "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    user_modules[name] = module
    for new in set(sys.modules) - before:
        file = getattr(sys.modules[new], "__file__", None) or ""
        if file in (str(path.parent / f"{new}.py"), str(path.parent / new / "__init__.py")):
            user_modules[new] = sys.modules[new]
    return module
