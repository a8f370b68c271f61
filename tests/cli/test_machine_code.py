"""Faults of ptxas that the simulator cannot see, since it runs the PTX."""

import re
import subprocess

from benchmarks.machine_code.variants import nvdisasm
from tests.cli.tool import compile_to, warpsmith, write_spec
from tests.kernels.gemm_oracle import MX, gemm


def test_no_redux_is_predicated(tmp_path):
    """ptxas 13.0 gave the one in this tile scheduler the predicate of another branch."""
    schedule = {"tile_m": 64, "tile_n": 32, "blocks_per_sm": 2}
    spec = gemm(1024, 1024, MX, layout="contiguous", groups=4, schedule=schedule)
    warpsmith("extract", compile_to(tmp_path / "k.wsb", write_spec(tmp_path, {"name": "k", **spec})), "-o", tmp_path)
    (cubin,) = tmp_path.glob("*.cubin")
    listing = subprocess.check_output([nvdisasm(), "-c", cubin], text=True)
    assert "REDUX" in listing
    assert not re.findall(r"@\S+ +REDUX.*", listing)
