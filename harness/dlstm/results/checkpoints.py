"""The last saved epoch of each trial that has not ended. They are of use to a resumed sweep alone."""

import shutil
from pathlib import Path

from safetensors import SafetensorError, deserialize

from dlstm.results.folder import Folder
from dlstm.spec.records import Checkpoint
from dlstm.support.errors import DlstmError


class Checkpoints:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._path = folder, folder.path / "checkpoints"
        self._names = {file.stem for file in self._path.glob("*.safetensors")}
        self._retired: list[str] = []

    def load(self, name: str) -> Checkpoint | None:
        if name not in self._names:
            return None
        try:
            deserialize(content := self._file(name).read_bytes())
        except SafetensorError as error:
            remedy = "Delete it, and its trial starts from the first epoch."
            raise DlstmError(f"{self._file(name)} is damaged ({error}). {remedy}") from None
        return Checkpoint(content)

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        self._folder.publish(self._file(name), checkpoint.content)
        self._names.add(name)

    def retire(self, name: str) -> None:
        """Its trial has ended. It is kept until that trial's row is committed."""
        if name in self._names:
            self._names.remove(name)
            self._retired.append(name)

    def drop_retired(self) -> None:
        while self._retired:
            self._file(self._retired.pop()).unlink(missing_ok=True)

    def clear(self) -> None:
        self._names.clear()
        shutil.rmtree(self._path, ignore_errors=True)

    def _file(self, name: str) -> Path:
        return self._path / f"{name}.safetensors"
