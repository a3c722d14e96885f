import os

import pytest
import torch

from dlstm.tracking.store import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before any test imports MLflow


@pytest.fixture(autouse=True)
def _repeatable():
    torch.manual_seed(0)
    torch.set_num_threads(1)
