"""How MLflow loads an exported model. It is copied beside the model, so it imports nothing of dlstm's."""

import runpy
from pathlib import Path
from typing import Any

WEIGHTS = "weights.safetensors"


class Predictor:
    def __init__(self, model: Any) -> None:
        self._model = model

    def get_raw_model(self) -> Any:
        return self._model

    def predict(self, model_input: Any) -> list[Any]:
        """An answer for each step of one sequence: what `model.py` takes, or a data frame with a row for each step."""
        if hasattr(model_input, "to_dict"):
            by_name = self._model.codebook.get("kind") == "columns"
            one_column = model_input.shape[1] == 1
            rows = model_input.iloc[:, 0] if one_column else model_input
            model_input = model_input.to_dict("records") if by_name else rows.to_numpy().tolist()
        return self._model.predict(model_input)


def _load_pyfunc(folder: str) -> Predictor:
    from safetensors.torch import load_file

    model_class = runpy.run_path(str(Path(folder, "model.py")))["Model"]
    return Predictor(model_class(folder, load_file(Path(folder, WEIGHTS))))
