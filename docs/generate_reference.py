"""Writes docs/commands.md and docs/python-api.md from the source. Run it with `make reference`."""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import dlstm
from dlstm.analysis.blocks import BlockFindings
from dlstm.analysis.comparison import Comparison
from dlstm.cli.arguments import COMMANDS, parser
from dlstm.models.delayed import DelayedLSTM
from dlstm.models.streaming import Stream

RETURNED_CLASSES = [Comparison, BlockFindings, DelayedLSTM, Stream]
GENERATED = "This page is generated from the source by `make reference`."


def commands_page() -> str:
    """Each command, with a table of its arguments."""
    parts = ["# Commands", f"{GENERATED} `dlstm COMMAND --help` shows the same."]
    parts.append(table(["Command", "Does"], [(f"[`{name}`](#dlstm-{name})", does) for name, does in COMMANDS.items()]))
    parts.append("A command exits with 0 if it worked, 2 for a bad argument or field, and 1 for any other error.")
    for name in COMMANDS:
        [commands] = [each for each in parser([name])._actions if isinstance(each, argparse._SubParsersAction)]
        command = commands.choices[name]
        actions = [action for action in command._actions if action.dest != "help"]
        rows = [(f"`{argument_form(action)}`", action.help.replace("%%", "%")) for action in actions]
        parts += [f"## dlstm {name}", command.description, table(["Argument", "Meaning"], rows), command.epilog]
    return "\n\n".join(filter(None, parts)) + "\n"


def argument_form(action: argparse.Action) -> str:
    """An argument as it is typed, such as `--out DIR`."""
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    if action.nargs in ("+", "*"):
        value += " ..."
    return " ".join(action.option_strings if action.nargs == 0 else [*action.option_strings, value])


def python_page() -> str:
    """Each public name of the package, and the classes that its functions return."""
    public = {f"dlstm.{name}": getattr(dlstm, name) for name in dlstm.__all__}
    members = dict(sorted(public.items(), key=lambda item: inspect.isclass(item[1])))
    members |= {kind.__name__: kind for kind in RETURNED_CLASSES}
    parts = ["# Python API", f"{GENERATED} The examples assume `import dlstm`, and the [tour](tour.md)'s folders."]
    summaries = [(f"[`{name}`](#{name.lower().replace('.', '')})", summary(member)) for name, member in members.items()]
    parts.append(table(["Name", "Is"], summaries))
    for name, member in members.items():
        parts.append(f"## {name}")
        if name in public and not getattr(member, "_is_protocol", False) and member is not dlstm.DlstmError:
            parts.append(signature(name, member))
        parts += sections(member)
        if inspect.isclass(member):
            parts += methods(member)
    return "\n\n".join(parts) + "\n"


def methods(kind: type) -> Iterator[str]:
    """A class's public methods: a table of those with one line to say, and then the others in full."""
    brief, full = [], []
    for name, raw in vars(kind).items():
        member = getattr(kind, name, None)
        is_property = isinstance(raw, property | cached_property)
        if name.startswith("_") or not (is_property or inspect.isroutine(member)):
            continue
        if "Example:" in inspect.getdoc(member):
            full += [
                f"### {kind.__name__}.{name}",
                *([] if is_property else [signature(name, member)]),
                *sections(member),
            ]
        else:
            brief.append((f"`{name if is_property else call_form(name, member)}`", summary(member)))
    if brief:
        yield table(["Member", "Gives"], brief)
    yield from full


def sections(member: Any) -> Iterator[str]:
    """A docstring in Google's style, as Markdown."""
    text, *titled = re.split(r"^(Args|Attributes|Returns|Raises|Example):\n", inspect.getdoc(member), flags=re.M)
    yield text.strip()
    for title, indented in zip(titled[::2], titled[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title in ("Args", "Attributes"):
            entries = (" ".join(entry.split()).partition(": ") for entry in re.split(r"\n(?=\S)", body))
            header = "Argument" if title == "Args" else "Attribute"
            yield table([header, "Meaning"], [(f"`{name}`", meaning) for name, _, meaning in entries])
        else:
            yield f"{title}: {body}"


def summary(member: Any) -> str:
    """A docstring's first paragraph, on one line."""
    return " ".join(inspect.getdoc(member).partition("\n\n")[0].split())


def signature(name: str, member: Any) -> str:
    """How a function or a class is called, as a block."""
    return f"```text\n{textwrap.fill(call_form(name, member), 116, subsequent_indent='    ')}\n```"


def call_form(name: str, member: Any) -> str:
    """Such as `build(architecture, input_size, backend=None)`. The tables give the types in words."""
    whole = inspect.signature(member)
    parameters = [each.replace(annotation=each.empty) for each in whole.parameters.values() if each.name != "self"]
    return f"{name}{whole.replace(parameters=parameters, return_annotation=whole.empty)}".replace("<factory>", "{}")


def table(headers: list[str], rows: list[tuple[str, str]]) -> str:
    """A Markdown table."""
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])


PAGES = {"commands.md": commands_page, "python-api.md": python_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
