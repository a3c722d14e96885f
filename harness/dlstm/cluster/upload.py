"""The files that go with a submitted sweep: those that its tasks declare, and those that the user includes."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from dlstm.spec.card_file import read_card
from dlstm.spec.fields import path_options, text
from dlstm.spec.files import CARDS, locate, shipped_file, split_own_name
from dlstm.spec.sweep import Sweep
from dlstm.support.errors import DlstmError, SpecError, within
from dlstm.support.files import PARQUET_SUFFIXES

SWEEP_FILE = "submitted-sweep.yaml"
MOST_BYTES = 100 * 2**20  # Ray's job server takes no larger request, and Ray does not compress an upload
_ZIP_BYTES_A_FILE = 100  # its two headers in a zip file, each of which also holds its name
# The options of shipped tasks that read a folder, with the suffixes of the files that they read in it. Their other
# options ignore a folder, so that `corpus: text8` means the known corpus even beside a folder of that name.
_FOLDER_OPTIONS = {"treebank": (".conllu",), "path": PARQUET_SUFFIXES}


def on_head_node(folder: str) -> str:
    """A folder's path for a job. A relative one starts from the home folder, since Ray deletes the working folder."""
    if folder.startswith("~"):
        return folder
    return str(PurePosixPath("~", folder))


class Upload:
    """What `dlstm submit` sends. A path that is absolute, or missing here, is left for the head node to read.

    Args:
        source: The contents of the sweep file.
        sweep: The same, parsed.
        base: The folder that the sweep's paths start from.
        included: More files and folders to send.
    """

    def __init__(self, source: Mapping[str, Any], sweep: Sweep, base: Path, included: Sequence[str]) -> None:
        self._sweep_text = yaml.safe_dump(dict(source), sort_keys=False)
        self._base = base
        self._included = {Path(path) for path in included}
        self._notes: list[str] = []
        self.files: dict[Path, Path] = {}  # from a file's path in the job to its path here

        for path in included:
            if not self._is_here(path):
                raise SpecError("include", path, "name a file or folder that exists, by its path from the sweep file.")
            self._add("include", path)
        for section in sweep.tasks:
            self._add_task(section)
        self._refuse_too_large()

    def listing(self) -> str:
        """The files with their sizes, as text for the user."""
        lines = ["Sending the sweep file and:" if self.files else "Sending the sweep file alone."]
        for name, file in sorted(self.files.items()):
            line = f"{file.stat().st_size:>13,} bytes  {shlex.quote(str(name))}"
            if file.is_symlink():
                line += f" -> {shlex.quote(str(file.resolve()))}"
            lines.append(line)
        return "\n".join(lines + self._notes)

    def copy_to(self, folder: Path) -> None:
        """Fill an empty folder, so that the sweep's relative paths hold in it."""
        for name, file in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
        (folder / SWEEP_FILE).write_text(self._sweep_text, encoding="utf-8")

    def _add_task(self, section: Mapping[str, Any]) -> None:
        """Add a task's card or Python files, and the files that its path options name."""
        name = text("task.name", section["name"])
        options = {key: value for key, value in section.items() if key != "name"}
        own_name = split_own_name(name)
        if not shipped_file(CARDS, name):
            path = own_name[0] if own_name else name
            if path.startswith(("/", "~")) and not locate(path, self._base).exists():
                self._notes.append(f"{path} is not on this machine. Send any files that it needs with --include.")
                return
            if self._is_here(path) and locate(path, self._base).is_file():
                self._add("task", path)
                if own_name:
                    self._add_imported_modules(path)

        if not own_name:
            with within("task"):
                defaults = read_card(name, self._base).options
            values = [*options.values(), *defaults.values()]
            if not any(self._is_here(each) for value in values for each in _texts(value)):
                return  # no option can name a file here, so there is no need to wait for torch
        for option, path in self._declared_paths(name, options):
            if self._is_here(path):
                self._add_option(option, path, is_own_task=own_name is not None)

    def _declared_paths(self, name: str, options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """Each path option of a task, with each value that it takes in the sweep."""
        from dlstm.tasks.cards import find_card

        try:
            with within("task"):
                card = find_card(name, self._base)
        except DlstmError as error:
            if not isinstance(error.__cause__, ModuleNotFoundError):
                raise
            # The cluster may well have a library that this machine lacks.
            self._notes.append(f"{error}. So its options are unknown here: send the files they name with --include.")
            return
        for task in card.tasks(options):
            for option in path_options(card.kind):
                for path in _texts(getattr(task, option)):
                    yield option, path

    def _add_imported_modules(self, path: str) -> None:
        """Add the modules beside a user's task file that it imports."""
        from dlstm.tasks.own import neighbour_modules

        task_file = locate(path, self._base).resolve()
        for module in neighbour_modules(task_file):
            self.files[Path(path).parent / module.relative_to(task_file.parent)] = module

    def _add_option(self, option: str, path: str, is_own_task: bool) -> None:
        """Add what a task reads through one of its path options."""
        found = locate(path, self._base)
        if is_own_task or found.is_file():
            self._add(f"task.{option}", path)
        elif option in _FOLDER_OPTIONS:
            for entry in _visible_entries(found):
                if entry.is_file() and entry.suffix.lower() in _FOLDER_OPTIONS[option]:
                    self._add(f"task.{option}", str(path / entry.relative_to(found)))

    def _add(self, field: str, path: str) -> None:
        """Add a file, or a folder without its hidden files. `field` is where the user named it."""
        name, found = Path(path), locate(path, self._base)
        if ".." in name.parts:
            remedy = "Move it below that folder, or give its absolute path on the head node."
            raise SpecError(field, path, f"is not inside the sweep file's folder, so it cannot be sent. {remedy}")
        if not name.parts:
            raise SpecError(field, path, "would send the sweep file's whole folder. Name a file or a folder in it.")
        if found.is_file():
            self.files[name] = found
            return
        for entry in _visible_entries(found):
            entry_name = name / entry.relative_to(found)
            if entry.is_file() and entry.resolve().is_relative_to(found.resolve()):
                self.files[entry_name] = entry
            elif entry.is_symlink() and entry.exists() and entry_name not in self._included:
                remedy = f"Remove the link, or send that too with --include {shlex.quote(str(entry_name))}"
                raise SpecError(field, path, f"holds {entry_name}, which is a link to {entry.resolve()}. {remedy}")

    def _is_here(self, path: str) -> bool:
        """Whether a text is the relative path of something on this machine."""
        if not path or path.startswith(("/", "~")):
            return False
        try:
            return locate(path, self._base).exists()
        except OSError:  # too long to be a path
            return False

    def _refuse_too_large(self) -> None:
        sizes = {name: file.stat().st_size for name, file in self.files.items()}
        sizes[Path(SWEEP_FILE)] = len(self._sweep_text.encode())
        total = sum(size + _ZIP_BYTES_A_FILE + 2 * len(os.fsencode(name)) for name, size in sizes.items())
        if total >= MOST_BYTES:
            largest = max(sizes, key=lambda name: sizes[name])
            raise DlstmError(
                f"The sweep's files are {total / 2**20:,.1f} MiB, and Ray takes less than {MOST_BYTES // 2**20} MiB. "
                f"The largest is {largest}. Copy the data to the head node, and give its absolute path there."
            )


def _texts(value: Any) -> list[str]:
    """The texts and paths in an option's value, which may be a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item).strip() for item in items if isinstance(item, str | Path)]


def _visible_entries(folder: Path) -> Iterator[Path]:
    """The files and links below a folder that are not hidden. No link is followed."""
    for entry in sorted(folder.iterdir()):
        if _is_hidden(entry.name):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _visible_entries(entry)
        else:
            yield entry


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"
