"""`dlstm.export`: a trial's model as a folder that needs only PyTorch."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from dlstm.results.reader import Results
from dlstm.spec.architecture import Architecture
from dlstm.support.errors import SpecError
from dlstm.trained.saved import find_trial

_FILES = {"model.py", "config.json", "weights.pt", "__pycache__"}


def export(results: Results | str | Path, trial: int | str, out: str | Path | None = None) -> Path:
    """Write `model.py`, `config.json` and `weights.pt` for a trial, or the "best". Returns their folder."""
    import torch  # not for `standalone_files`, which MLflow's mirror uses

    results, trial = find_trial(results, trial)
    texts = standalone_files(results.description(trial))
    folder = results.path / "exports" / str(trial) if out is None else Path(out).expanduser()
    existing = {path.name for path in folder.iterdir()} if folder.exists() else set()
    same = (name not in existing or (folder / name).read_bytes() == text.encode() for name, text in texts.items())
    if existing - _FILES or (existing and out is not None) or not all(same):
        raise SpecError("out", str(folder), "holds other files. Name a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    torch.save(results.weights(trial), folder / "weights.pt")
    return folder


def standalone_files(described: dict[str, Any]) -> dict[str, str]:
    """The text of each file but the weights."""
    config = {
        "architecture": (architecture := Architecture(**described["architecture"])).name,
        "lookahead": architecture.lookahead,
        "features": described["features"],
        "networks": {"network": _wirings(architecture, described["features"])},
        "objective": described["objective"],
        # A user's own encoder is code, which stays behind. The model then takes what that encoder gives.
        "codebook": described["codebook"] if described["task"] else {"classes": described["codebook"].get("classes")},
    }
    if described["task"] == "pos" and isinstance(characters := described["options"]["characters"], dict):
        size = described["options"]["character_embedding"]
        config["networks"]["encoder.characters.network"] = _wirings(Architecture(**characters), size)
    return {
        "model.py": files(__package__).joinpath("standalone.py").read_text(encoding="utf-8"),
        "config.json": json.dumps(config, ensure_ascii=False),
    }


def _wirings(architecture: Architecture, input_size: int) -> list[dict[str, Any]]:
    return [
        {
            **{key: getattr(wiring, key) for key in ("width", "delay", "hold", "output_layers", "reverse")},
            "spans": [
                [
                    span.target,
                    span.source,
                    span.rows.start,
                    span.rows.stop,
                    span.gate and [span.gate.start, span.gate.stop],
                ]
                for span in wiring.spans
            ],
        }
        for wiring in architecture.wirings(input_size)
    ]
