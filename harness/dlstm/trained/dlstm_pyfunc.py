"""How MLflow loads an exported model. It is copied beside the model, so it imports nothing of dlstm's."""

import runpy
from pathlib import Path
from typing import Any

WEIGHTS = "weights.safetensors"


class Predictor:
    """An exported model with the methods that MLflow calls."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def get_raw_model(self) -> Any:
        """The exported `Model`."""
        return self._model

    def predict(self, model_input: Any) -> list[Any]:
        """An answer for each step of what `model.py` takes, or of a data frame with a row for each step."""
        if not hasattr(model_input, "to_dict"):
            return self._model.predict(model_input)
        if self._model.codebook.get("kind") == "columns":
            if any(name is not None and name not in model_input for name in model_input.index.names):
                model_input = model_input.reset_index()  # the time is often the index
            with_none = model_input.astype(object).where(model_input.notna(), None)  # pandas has several nulls
            return self._model.predict(with_none.to_dict("records"))
        steps = model_input.iloc[:, 0] if model_input.shape[1] == 1 else model_input
        return self._model.predict(steps.to_numpy().tolist())


def _load_pyfunc(folder: str) -> Predictor:
    from safetensors.torch import load_file

    model_class = runpy.run_path(str(Path(folder, "model.py")))["Model"]
    return Predictor(model_class(folder, load_file(Path(folder, WEIGHTS))))
