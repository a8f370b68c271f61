"""What the runtime and the self-test advise is an architecture that the compiler has, and the card runs."""

import re

import pytest
import warpsmith
from warpsmith._compile import best_arch

from tests.cli.tool import ROUTER


@pytest.mark.parametrize("capability", [80, 86, 87, 89, 90, 100, 103, 107, 110, 120, 121, 122])
def test_the_advised_architecture_compiles_and_runs(tmp_path, capability):
    arch, card = best_arch(*divmod(capability, 10)), f"sm_{capability}"
    warpsmith.compile(ROUTER, arch, tmp_path / "right.wsb").close()
    warpsmith.load(tmp_path / "right.wsb", simulated_arch=card).prepare("sim")
    warpsmith.compile(ROUTER, "sm_100a" if capability == 90 else "sm_90a", tmp_path / "wrong.wsb").close()
    with pytest.raises(warpsmith.DeviceError, match=re.escape(f"--arch {arch}") + "$"):
        next(iter(warpsmith.load(tmp_path / "wrong.wsb", simulated_arch=card).values())).prepare("sim")


def test_nothing_is_advised_for_an_older_card():
    with pytest.raises(warpsmith.CompileError, match="needs sm_80 or later, but the GPU is sm_75"):
        best_arch(7, 5)
