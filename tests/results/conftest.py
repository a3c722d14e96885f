import os

import pytest


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """No power fails here, and these tests write thousands of files."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
