"""Reading users' text, and writing dlstm's own files safely."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from dlstm.support.errors import DlstmError

_LINK_REMEDY = "Remove it, or replace it with a copy."

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


def read_text(path: Path) -> str:
    """Return a user's text file, without any byte-order mark, and with every kind of line end as a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DlstmError(f"{path} is not UTF-8 (see byte {error.start:,}). Save it as UTF-8.") from None


def write_atomically(target: Path, content: bytes, staging: Path | None = None) -> None:
    """Make a file appear whole or not at all, even if the power fails.

    A symbolic link at `target` is replaced, and the file that it points to stays as it is. The unfinished file is
    written in `staging`, which must be on the same disk. By default that is the target's own folder.
    """
    unfinished = (staging or target.parent) / f".{secrets.token_hex(8)}.unfinished"
    try:
        with unfinished.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        with suppress(OSError):  # it was renamed, or the disk can no longer be written
            unfinished.unlink()


def refuse_link_out_of(folder: Path, path: Path) -> None:
    """Refuse a `path` in `folder` that a symbolic link leads out of it. The folder may be someone else's."""
    if leads_out_of(folder, path):
        link = next((each for each in (path, *path.parents) if each.is_symlink()), path)
        raise DlstmError(f"{link} is a link that leads out of {folder}. {_LINK_REMEDY}")


def refuse_link(path: Path) -> None:
    """Refuse a symbolic link at a place that dlstm writes into. Even one that stays in the folder would harm a file."""
    if path.is_symlink():
        raise DlstmError(f"{path} is a link, and dlstm does not write through one. {_LINK_REMEDY}")


def leads_out_of(folder: Path, path: Path) -> bool:
    """Return whether `path` lies outside `folder`, once symbolic links are followed."""
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
