"""The last saved epoch of each trial that has not ended. Only a resumed sweep reads them."""

import re
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, deserialize

from dlstm.results.folder import Folder, damaged
from dlstm.spec.records import Checkpoint
from dlstm.support.files import refuse_link, refuse_link_out_of

_OWN_NAME = re.compile(r"[0-9a-f]+-[0-9]+-[a-z]+")  # a trial's `config`, seed and origin


class Checkpoints:
    """The files in a results folder's `checkpoints/`, by their names without `.safetensors`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path = folder.path / "checkpoints"
        refuse_link(self._path)
        self._names = {file.stem for file in self._path.glob("*.safetensors")}
        self._retired: list[str] = []

    def load(self, name: str) -> Checkpoint | None:
        """Return the checkpoint of this name, if there is one."""
        if name not in self._names:
            return None
        file = self._file(name)
        refuse_link_out_of(self._folder.path, file)
        content = file.read_bytes()
        try:
            deserialize(content)
        except SafetensorError as error:
            raise damaged(file, error, "Delete it, and its trial starts from the first epoch.") from None
        return Checkpoint(content)

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        """Store a checkpoint in place of the last one of its name."""
        self._folder.publish(self._file(name), checkpoint.content)
        self._names.add(name)

    def retire(self, name: str) -> None:
        """Note that a trial has ended. Its checkpoint is kept until its row is committed."""
        if name in self._names:
            self._names.remove(name)
            self._retired.append(name)

    def drop_retired(self) -> None:
        """Delete the checkpoints of the trials that have ended, once their rows are committed."""
        while self._retired:
            self._file(self._retired.pop()).unlink(missing_ok=True)

    def files(self) -> list[Path]:
        """Return the checkpoints that a sweep wrote, without any files that a user keeps beside them."""
        return [file for file in self._path.glob("*.safetensors") if _OWN_NAME.fullmatch(file.stem)]

    def clear(self) -> None:
        """Delete every checkpoint, because the sweep has no trial left to run."""
        for file in self.files():
            file.unlink()
        self._names.clear()
        with suppress(OSError):  # it does not exist, or holds a user's files
            self._path.rmdir()

    def _file(self, name: str) -> Path:
        return self._path / f"{name}.safetensors"
