"""Schedule keys for decoding weights, where they cannot apply."""

import pytest

from tests.cli.tool import warpsmith, write_spec
from tests.kernels.test_formats import SMALL_TILE, product


@pytest.mark.parametrize(
    ("formats", "keys", "message"),
    [
        ("bf16", {"schedule": SMALL_TILE | {"permute_k": True}}, "permute_k is for wgmma and tcgen05 on 4-bit weights"),
        ("int4", {"schedule": SMALL_TILE | {"permute_k": True}, "batch_invariant": True}, "not for batch_invariant"),
        ("int4", {"schedule": SMALL_TILE | {"slice_k": 2}}, "needs 16-bit tokens and split_k"),
        ("int4", {"schedule": SMALL_TILE | {"scale_loaders": 3}}, "must leave a loader for the tokens"),
    ],
)
def test_refusals(tmp_path, formats, keys, message):
    source = write_spec(tmp_path, {"name": "k", **product(formats, 64, 512, **keys)})
    assert message in warpsmith("compile", source, "--arch", "sm_90a", "-o", tmp_path / "k.wsb", status=1).stderr
