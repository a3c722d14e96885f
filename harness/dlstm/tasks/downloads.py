"""Public data, known by address and checksum."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from dlstm.support.errors import DlstmError


class KnownFile(NamedTuple):
    """A public file that dlstm can download."""

    path: str  # below DLSTM_DATA, and below the cache
    url: str
    sha256: str | None


def fetch(known: KnownFile) -> Path:
    """The file from the folder that DLSTM_DATA names, or else from the cache, which downloads it once."""
    import pooch

    data_folder = os.environ.get("DLSTM_DATA", "")
    local = Path(data_folder).expanduser() / known.path
    if data_folder and local.is_file():
        if known.sha256 and pooch.file_hash(str(local)) != known.sha256:
            own_use = "give the path of a text file, or of a treebank's folder, in the sweep file"
            remedy = f"Replace it with {known.url}. To use other data, {own_use}."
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
