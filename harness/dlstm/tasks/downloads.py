"""Public data, known by address and checksum."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from dlstm.support.errors import DlstmError


class KnownFile(NamedTuple):
    path: str  # below DLSTM_DATA, and below the cache
    url: str
    sha256: str | None


def fetch(known: KnownFile) -> Path:
    """The file from the folder that DLSTM_DATA names, or else from the cache, which downloads it once."""
    import pooch

    local = Path(os.environ.get("DLSTM_DATA", "")).expanduser() / known.path
    if os.environ.get("DLSTM_DATA") and local.is_file():
        if known.sha256 and pooch.file_hash(str(local)) != known.sha256:
            remedy = f"Replace it with {known.url}, or give its path in the sweep file to use it as it is."
            raise DlstmError(f"{local} does not have the checksum of the known file. {remedy}")
        return local
    cached = Path(pooch.os_cache("dlstm")) / known.path
    try:
        pooch.retrieve(known.url, known.sha256, cached.name, cached.parent, progressbar=sys.stderr.isatty())
    except (OSError, ValueError) as error:
        cause = "it has the wrong checksum" if "hash" in str(error) else type(error).__name__
        remedy = f"Put that file at {cached}, or at {known.path} in a folder that DLSTM_DATA names."
        raise DlstmError(f"Could not download {known.url} ({cause}). {remedy}") from None
    return cached
