from pathlib import Path

import pytest
import warpsmith


@pytest.fixture(scope="session")
def sample_path():
    """Written by hand: see tests/unit/runtime/sample_bundle.h for its kernels."""
    return Path(__file__).parents[1] / "compatibility/format1.wsb"


@pytest.fixture
def sample(sample_path):
    with warpsmith.load(sample_path) as bundle:
        yield bundle


@pytest.fixture
def torch(pytestconfig):
    """Makes its tensors where `--device` says."""
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    module.set_default_device("cuda" if pytestconfig.option.device == "cuda" else None)
    yield module
    module.set_default_device(None)
