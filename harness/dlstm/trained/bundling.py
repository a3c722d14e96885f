"""Joining some of dlstm's modules into one file that runs without dlstm.

The exported model is made this way, so that its equations, its stream and its coding of columns are the very code that
dlstm runs and tests.
"""

import ast
from importlib.resources import files


def bundle(module: str) -> str:
    """The source of a module, after that of each module that it imports from dlstm, with the other imports first."""
    bodies: dict[str, str] = {}
    imports: set[str] = set()

    def add(name: str) -> None:
        package, _, file = name.rpartition(".")
        source = files(package).joinpath(f"{file}.py").read_text(encoding="utf-8")
        statements = [each for each in ast.parse(source).body if isinstance(each, ast.Import | ast.ImportFrom)]
        for statement in statements:
            imported = getattr(statement, "module", "")
            if not imported.startswith("dlstm."):
                imports.add(ast.unparse(statement))
            elif imported not in bodies:
                add(imported)
        summary = ast.get_docstring(ast.parse(source)) or name
        body = "\n".join(source.splitlines()[statements[-1].end_lineno :]).strip()
        bodies[name] = f"# ---- {summary.splitlines()[0]}\n\n{body}\n"

    add(module)
    return "\n".join(sorted(imports)) + "\n\n\n" + "\n\n".join(bodies.values())
