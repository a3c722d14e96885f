import os

import pytest
import torch

from dlstm.tracking.store import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before any test imports MLflow
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def _repeatable():
    torch.manual_seed(0)
    torch.set_num_threads(1)
