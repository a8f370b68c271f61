import os
from pathlib import Path

import pytest
import torch

# The servers' own Triton kernels then run on the CPU. It must be set before anything imports Triton.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def switched_on(monkeypatch, tmp_path_factory):
    """The run's processes share one cache of kernels, as a server's ranks do."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    monkeypatch.setenv("WARPSMITH_ENABLE", "1")
    monkeypatch.setenv("WARPSMITH_CACHE", os.environ.get("WARPSMITH_CACHE") or str(Path(shared, "kernels")))
    monkeypatch.setenv("VLLM_CACHE_ROOT", os.environ.get("VLLM_CACHE_ROOT") or str(Path(shared, "vllm")))
