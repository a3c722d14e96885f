"""The modules beside a user's task file that it imports: finding them, and running exactly the code that was found.

Python would take a module from `sys.modules` or from a cached .pyc, which may hold an earlier version of the file, or
a file of the same name in another folder. So each load of a task reads its neighbours once, and imports them from
that text. They are in `sys.modules` only while the task's code needs them there.

A module in a folder that the task's code adds to `sys.path` is a neighbour too, from the moment that it is added.
"""

import ast
import hashlib
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_GLOBAL_NAME = "__dlstm_neighbours__"  # under which a user's module holds its Neighbours


class ModuleSource(NamedTuple):
    """A module's file and its contents. For a namespace package, the folder and no contents."""

    path: Path
    contents: bytes | None

    @property
    def package_folder(self) -> Path | None:
        """Where the submodules are, if this is a package."""
        if self.contents is None:
            return self.path
        return self.path.parent if self.path.name == "__init__.py" else None

    def parse(self) -> ast.Module | None:
        """The syntax tree, or None if the file is not Python. That is an error only once the module is imported."""
        with suppress(SyntaxError, ValueError):
            return ast.parse(self.contents or b"")
        return None

    def checksum(self) -> str:
        """A checksum that ignores comments and layout."""
        tree = self.parse()
        code = self.contents if tree is None else ast.unparse(tree).encode()
        return hashlib.sha256(code or b"").hexdigest()


class UserModule(ModuleType):
    """A module that is pickled with its contents, since a worker may not have its file."""

    def __reduce__(self) -> tuple[Any, ...]:
        local_only = ("__builtins__", "__loader__", "__spec__")
        contents = {name: value for name, value in vars(self).items() if name not in local_only}
        return UserModule, (self.__name__,), contents


class Neighbours(MetaPathFinder, Loader):
    """The source of the modules that one task file imports from its own folders, and an importer for them."""

    def __init__(self, task_file: Path) -> None:
        self.task_file = task_file
        self._sources: dict[str, ModuleSource] = {}
        self._modules: dict[str, ModuleType] = {}
        self._names_in_imports: set[str] = set()  # every module that an import statement names, neighbour or not
        self._added_folders: list[str] = []  # the entries that the user's code has added to `sys.path`
        # What `importable` found on entry, and puts back.
        self._usual_path: list[str] = []
        self._displaced: dict[str, ModuleType] = {}
        self._read_imports(ModuleSource(task_file, task_file.read_bytes()), package="")

    def __getstate__(self) -> dict[str, Any]:
        # A worker gets the source, and runs a module when a function imports it there.
        return vars(self) | {"_modules": {}, "_usual_path": [], "_displaced": {}}

    def files(self) -> dict[Path, ModuleSource]:
        """Each file that is imported, in the order of their paths. The task file is not among them."""
        files = {source.path: source for source in self._sources.values() if source.contents is not None}
        return {path: files[path] for path in sorted(files) if path != self.task_file}

    def checksums(self) -> dict[str, str]:
        """For each file, by its path from the task file's folder, a checksum that ignores comments and layout."""
        folder = self.task_file.parent
        files = self.files().items()
        return {Path(os.path.relpath(path, folder)).as_posix(): source.checksum() for path, source in files}

    def run(self, tree: ast.Module, module: ModuleType) -> None:
        """Run a user's code in `module`. Call this inside `importable`."""
        vars(module)[_GLOBAL_NAME] = self
        _ImportWrapper(set(self._sources)).visit(tree)
        exec(compile(tree, str(module.__file__), "exec", dont_inherit=True), vars(module))

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let `import` find these modules, and afterwards put back any others that have their names."""
        if self in sys.meta_path:
            self._follow_sys_path()
            yield
            return
        self._usual_path = list(sys.path)
        self._displaced = _take_from_sys_modules(self._sources)
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        sys.path.insert(0, str(self.task_file.parent))  # for compiled modules, which have no source
        sys.path.extend([folder for folder in self._added_folders if folder not in sys.path])
        try:
            yield
        finally:
            self._follow_sys_path()
            sys.path.remove(str(self.task_file.parent))
            for entry in self._new_path_entries():
                if entry in self._added_folders:  # so that the task's next load is seen to add it too
                    sys.path.remove(entry)
            sys.meta_path.remove(self)
            self._modules = _take_from_sys_modules(self._sources)
            sys.modules.update(self._displaced)

    def find_spec(self, fullname: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        """How to import a neighbour, or None for any other module. Python's `import` calls this."""
        if "." not in fullname:
            self._follow_sys_path()
        source = self._source(fullname)
        if source is None:
            return None
        spec = ModuleSpec(fullname, self, origin=str(source.path))
        spec.has_location = source.contents is not None
        if source.package_folder is not None:
            spec.submodule_search_locations = [str(source.package_folder)]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """An empty module. Python's `import` calls this."""
        return UserModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Run a neighbour's code. Python's `import` calls this."""
        source = self._sources[module.__name__]
        if source.contents is not None:
            self.run(ast.parse(source.contents, str(source.path)), module)

    def _new_path_entries(self) -> list[str]:
        """What `sys.path` has gained inside `importable`, each entry as often as it was added."""
        return list((Counter(sys.path) - Counter(self._usual_path)).elements())

    def _follow_sys_path(self) -> None:
        """Read the neighbours in any folder that the user's code has added to `sys.path` since the last call."""
        for entry in self._new_path_entries():
            if entry not in self._added_folders and self._is_users_folder(entry):
                self._added_folders.append(entry)
                known = set(self._sources)
                for name in sorted(self._names_in_imports):
                    self._source(name)
                self._displaced |= _take_from_sys_modules(self._sources.keys() - known)

    def _is_users_folder(self, entry: str) -> bool:
        """Whether a new entry of `sys.path` is a further folder of the user's modules. Libraries add entries too."""
        folder = Path(entry).resolve()
        if folder == self.task_file.parent or _is_among_installed_libraries(folder):
            return False
        if folder.is_relative_to(self.task_file.parent):
            return True
        return any(_read_module(folder, name) for name in self._names_in_imports if "." not in name)

    def _source(self, name: str) -> ModuleSource | None:
        """The source of the neighbour of this name, if there is one. The first call reads it, and what it imports."""
        if name in self._sources:
            return self._sources[name]
        package, _, last_part = name.rpartition(".")
        if package:
            parent = self._source(package)
            folder = None if parent is None else parent.package_folder
            source = None if folder is None else _read_module(folder, last_part)
        else:
            source = _read_module(self.task_file.parent, name) or self._read_from_added_folders(name)
            if source is not None and _library_comes_first(name, source):
                source = None
        if source is not None:
            self._sources[name] = source
            self._read_imports(source, package if source.package_folder is None else name)
        return source

    def _read_from_added_folders(self, name: str) -> ModuleSource | None:
        """The module of this name in an added folder, unless an earlier entry of `sys.path` has one."""
        for position, entry in enumerate(sys.path):
            source = _read_module(Path(entry).resolve(), name) if entry in self._added_folders else None
            if source is not None:
                earlier = PathFinder.find_spec(name, sys.path[:position])
                return source if earlier is None or earlier.origin is None else None
        return None

    def _read_imports(self, source: ModuleSource, package: str) -> None:
        tree = source.parse()
        if tree is None:
            return
        for node in ast.walk(tree):
            for name in _imported_names(node, package):
                self._names_in_imports.add(name)
                self._source(name)


class _ImportWrapper(ast.NodeTransformer):
    """Puts each import that may be of a neighbour inside `with neighbours.importable()`.

    An import in a function runs whenever the function does, perhaps on a worker. The function now refers to its
    Neighbours, so pickling it takes their source along.
    """

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr):  # holds no statement
            return node
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return self.generic_visit(node)
        is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
        if not is_relative and not any(map(self._may_be_neighbour, _imported_names(node, ""))):
            return node
        method = ast.Attribute(ast.Name(_GLOBAL_NAME, ast.Load()), "importable", ast.Load())
        wrapped = ast.With([ast.withitem(ast.Call(method, [], []))], [node])
        return ast.fix_missing_locations(ast.copy_location(wrapped, node))

    def _may_be_neighbour(self, name: str) -> bool:
        """Any module but a known library may be one, since the code has yet to make its changes to `sys.path`."""
        top = name.partition(".")[0]
        return top in self._names or not (top == "dlstm" or top in sys.stdlib_module_names or _is_imported_library(top))


def _take_from_sys_modules(neighbours: Iterable[str]) -> dict[str, ModuleType]:
    """Remove and return the modules that have one of these names, or are inside such a package."""
    names = [name for name in neighbours if name in sys.modules]
    packages = tuple(f"{name}." for name in names if hasattr(sys.modules[name], "__path__"))
    if packages:
        names += [name for name in list(sys.modules) if name.startswith(packages) and name not in names]
    return {name: sys.modules.pop(name) for name in names}


def _imported_names(node: ast.AST, package: str) -> list[str]:
    """The modules that a statement in `package` may import. In `from a import b`, `a.b` may be one too."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    try:
        module = resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:  # leads above the top package
        return []
    return [module, *(f"{module}.{alias.name}" for alias in node.names)]


def _read_module(folder: Path, name: str) -> ModuleSource | None:
    """The package, module or namespace package of this name in a folder, in Python's order of preference."""
    with suppress(PermissionError):  # a worker may run as another user
        for path in folder / name / "__init__.py", folder / f"{name}.py":
            if path.is_file():
                return ModuleSource(path, path.read_bytes())
        if (folder / name).is_dir():
            return ModuleSource(folder / name, None)
    return None


def _library_comes_first(name: str, source: ModuleSource) -> bool:
    """Whether `import name` means a library, although the task's folder has something of that name."""
    if name == "dlstm" or name in sys.builtin_module_names:
        return True
    if source.contents is None:  # a folder without __init__.py is Python's last resort
        installed = PathFinder.find_spec(name)
        if installed is not None and installed.origin is not None:
            return True
    return _is_imported_library(name)  # other code in this process relies on it


def _is_imported_library(name: str) -> bool:
    if name not in sys.modules:
        return False
    location = Path(getattr(sys.modules[name], "__file__", None) or "")
    return name in sys.stdlib_module_names or _is_among_installed_libraries(location)


def _is_among_installed_libraries(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
