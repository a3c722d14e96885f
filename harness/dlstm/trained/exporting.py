"""`dlstm.export`: a trial's model as a folder that needs only PyTorch."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dlstm.results.reader import Results
from dlstm.spec.architecture import Architecture
from dlstm.support.errors import DlstmError, SpecError
from dlstm.support.files import refuse_link_out_of, write_atomically
from dlstm.trained.bundling import bundle
from dlstm.trained.saved import find_trial, saved_objective

# The module and the class of the exported model, by the `kind` of its codebook.
_MODELS = {
    None: ("base", "NumbersModel"),
    "symbols": ("text", "SymbolsModel"),
    "characters": ("text", "CharactersModel"),
    "words": ("text", "WordsModel"),
    "columns": ("table", "TableModel"),
}
_INSTRUCTIONS = '''"""A model trained by dlstm. It needs only PyTorch, with config.json and weights.pt beside this file.

    from model import Model

    model = Model()
    model.predict(sequence)        # one answer for each step, at any length
    model(sequence)                # (steps, outputs): the classes' logits, or the number in the target's own units

    stream = model.stream()        # not for a Bi-LSTM
    for item in sequence:
        answer = stream.step(item)  # None at first; then the answer for `model.lookahead` steps ago
    last_answers = stream.finish()

A sequence is a list of rows, each a dict by column name (table); a list of words (pos); a text with _ for each
missing character (masked-lm); a list of symbols (reversal); or numbers shaped (steps, features) for any other task.

Read this file from its end: `Model` is there, and what it is built from comes before it.
"""
'''
_IMPORTABLE = (".py", ".pyc", ".so", ".pyd")
_CACHE = "__pycache__"


def export(
    results: Results | str | Path,
    trial: int | str,
    out: str | Path | None = None,
    *,
    max_lookahead: int | str | None = None,
) -> Path:
    """Write a trained model as `model.py`, `config.json` and `weights.pt`, which need only PyTorch.

    Args:
        results: A results folder.
        trial: A trial's number, or "best" for the best seed of the configuration that ranks first.
        out: A new or empty folder. By default `exports/TRIAL` in the results folder, whose three files are replaced.
        max_lookahead: Take the best of the networks that can stream with at most this lookahead, and refuse any other.

    Returns:
        The folder that was written.

    Example:
        >>> folder = dlstm.export("runs/quickstart", "best")
        >>> (folder / "model.py").exists()
        True
    """
    import torch  # not at the top: MLflow's mirror uses `standalone_files`, and needs no torch

    results, trial = find_trial(results, trial, max_lookahead)
    contents = {name: text.encode() for name, text in standalone_files(results.description(trial)).items()}
    weights = io.BytesIO()
    torch.save(results.weights(trial), weights)
    contents["weights.pt"] = weights.getvalue()

    if out is None:
        folder = results.path / "exports" / str(trial)
        refuse_link_out_of(results.path, folder)
    else:
        folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _refuse_other_files(folder, contents, is_ours=out is None)
        _remove_cached_code(folder)
        for name, content in contents.items():
            write_atomically(folder / name, content)
    except OSError as error:
        remedy = "Mend that and export again, or name another folder with --out."
        raise DlstmError(f"Could not write {error.filename or folder} ({error.strerror}). {remedy}") from None
    return folder


def standalone_files(described: Mapping[str, Any]) -> dict[str, str]:
    """The text of each exported file but the weights, from the description that was saved with those."""
    architecture, options = Architecture(**described["architecture"]), described["options"]
    codebook = described["codebook"]
    if described["task"] is None:  # a user's own encoder is code, which stays behind. The model takes what it gives.
        codebook = {"classes": codebook.get("classes")}
    elif codebook.get("kind") == "columns":
        codebook = codebook | {"missing": options["missing"] or []}
    networks = {"network": _network(architecture, described["features"])}
    if described["task"] == "pos" and isinstance(options["characters"], dict):
        characters = Architecture(**options["characters"])
        networks["encoder.characters.network"] = _network(characters, options["character_embedding"])
    config = {
        "architecture": architecture.name,
        "lookahead": architecture.lookahead,
        "features": described["features"],
        "state_size": architecture.state_size,
        "networks": networks,
        "objective": saved_objective(described),
        "codebook": codebook,
    }
    module, model_class = _MODELS[codebook.get("kind")]
    return {
        "model.py": f"{_INSTRUCTIONS}\n{bundle(f'dlstm.trained.standalone.{module}')}\n\nModel = {model_class}\n",
        "config.json": json.dumps(config, ensure_ascii=False),
    }


def _network(architecture: Architecture, input_size: int) -> dict[str, Any]:
    wirings = [asdict(wiring) for wiring in architecture.wirings(input_size)]
    return {"wirings": wirings, "taps": architecture.taps._asdict()}


def _refuse_other_files(folder: Path, contents: Mapping[str, bytes], is_ours: bool) -> None:
    """In a results folder, dlstm owns its three files. A folder that the user names may hold only this very export."""
    for path in folder.iterdir():
        if path.name == _CACHE or path.suffix == ".unfinished":
            continue
        if is_ours and path.name in contents:
            is_allowed = path.is_symlink() or path.is_file()
        elif is_ours:  # the folder may be someone else's, and `from model import Model` would run code that is in it
            is_allowed = not path.is_dir() and path.suffix not in _IMPORTABLE
        else:  # all or a part of it, as an export that was cut short leaves
            is_allowed = path.name in contents and path.is_file() and contents[path.name].startswith(path.read_bytes())
        if not is_allowed:
            problem = f"holds other files, such as {path.name}."
            raise SpecError("out", str(folder), f"{problem} Name a new or empty folder with --out.")


def _remove_cached_code(folder: Path) -> None:
    """Python may run a cached model.py without a look at the source."""
    cache = folder / _CACHE
    if cache.is_symlink():
        cache.unlink()
    for file in cache.glob("model.*.pyc"):
        file.unlink()
