"""The modules beside a user's task file that it imports: finding them, and running exactly the code that was found.

Python would take a module from `sys.modules` or from a cached .pyc, which may hold an earlier version of the file, or
a file of the same name in another folder. So each load of a task reads its neighbours once, and imports them from
that text. They are in `sys.modules` only while the task's code needs them there.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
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
    """The source of the modules that one task file imports from its own folder, and an importer for them."""

    def __init__(self, task_file: Path) -> None:
        self.task_file = task_file
        self._sources: dict[str, ModuleSource] = {}
        self._modules: dict[str, ModuleType] = {}
        self._read_imports(ModuleSource(task_file, task_file.read_bytes()), package="")

    def __getstate__(self) -> dict[str, Any]:
        # A worker gets the source, and runs a module when a function imports it there.
        return vars(self) | {"_modules": {}}

    def files(self) -> dict[Path, ModuleSource]:
        """Each file that is imported, in the order of their paths. The task file is not among them."""
        files = {source.path: source for source in self._sources.values() if source.contents is not None}
        return {path: files[path] for path in sorted(files) if path != self.task_file}

    def checksums(self) -> dict[str, str]:
        """For each file, by its path from the task file's folder, a checksum that ignores comments and layout."""
        folder = self.task_file.parent
        return {path.relative_to(folder).as_posix(): source.checksum() for path, source in self.files().items()}

    def run(self, tree: ast.Module, module: ModuleType) -> None:
        """Run a user's code in `module`. Call this inside `importable`."""
        vars(module)[_GLOBAL_NAME] = self
        _ImportWrapper(set(self._sources)).visit(tree)
        exec(compile(tree, str(module.__file__), "exec", dont_inherit=True), vars(module))

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let `import` find these modules, and afterwards put back any others that have their names."""
        if self in sys.meta_path:
            yield
            return
        displaced = self._take_from_sys_modules()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        sys.path.insert(0, str(self.task_file.parent))  # for compiled modules, which have no source
        try:
            yield
        finally:
            sys.path.remove(str(self.task_file.parent))
            sys.meta_path.remove(self)
            self._modules = self._take_from_sys_modules()
            sys.modules.update(displaced)

    def find_spec(self, fullname: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        """How to import a neighbour, or None for any other module. Python's `import` calls this."""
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

    def _take_from_sys_modules(self) -> dict[str, ModuleType]:
        """Remove and return the modules that have the name of a neighbour, or are inside such a package."""
        names = [name for name in self._sources if name in sys.modules]
        packages = tuple(f"{name}." for name in names if hasattr(sys.modules[name], "__path__"))
        if packages:
            names += [name for name in list(sys.modules) if name.startswith(packages) and name not in names]
        return {name: sys.modules.pop(name) for name in names}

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
            source = _read_module(self.task_file.parent, name)
            if source is not None and _library_comes_first(name, source):
                source = None
        if source is not None:
            self._sources[name] = source
            self._read_imports(source, package if source.package_folder is None else name)
        return source

    def _read_imports(self, source: ModuleSource, package: str) -> None:
        tree = source.parse()
        if tree is None:
            return
        for node in ast.walk(tree):
            for name in _imported_names(node, package):
                self._source(name)


class _ImportWrapper(ast.NodeTransformer):
    """Puts each import of a neighbour inside `with neighbours.importable()`.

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
        if not is_relative and self._names.isdisjoint(name.partition(".")[0] for name in _imported_names(node, "")):
            return node
        method = ast.Attribute(ast.Name(_GLOBAL_NAME, ast.Load()), "importable", ast.Load())
        wrapped = ast.With([ast.withitem(ast.Call(method, [], []))], [node])
        return ast.fix_missing_locations(ast.copy_location(wrapped, node))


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
    if name not in sys.modules:
        return False
    # Other code in this process relies on a library that is already imported.
    location = Path(getattr(sys.modules[name], "__file__", None) or "")
    return name in sys.stdlib_module_names or not {"site-packages", "dist-packages"}.isdisjoint(location.parts)
