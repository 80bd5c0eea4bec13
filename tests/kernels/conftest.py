import os

import pytest
import torch


@pytest.fixture
def device(monkeypatch):
    """Where the kernels run: a GPU if there is one, and else the interpreter."""
    monkeypatch.setenv("BEAMKIT_KERNELS", "interpret")
    if torch.cuda.is_available():
        return torch.device("cuda:0")
    assert os.environ.get("TRITON_INTERPRET") == "1", "Run these with TRITON_INTERPRET=1."
    return torch.device("cpu")
