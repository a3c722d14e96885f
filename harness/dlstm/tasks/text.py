"""Users' text files."""

from pathlib import Path

from dlstm.spec.errors import DlstmError


def read_text(path: Path) -> str:
    """Without any byte-order mark, and with every kind of line end as a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DlstmError(f"{path} is not UTF-8 (see byte {error.start:,}). Save it as UTF-8.") from None
