"""What the MoE recipes refuse."""

import pytest

from tests.cli.tool import warpsmith, write_spec

FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
IDS = {"experts": 8, "top_k": 2}
PERMUTE = {"op": "moe_permute", **IDS, "hidden": 128}
LAYER = {"op": "moe_layer", "hidden": 128, "intermediate": 128, "a": FP8, "b": FP8}
ROUTE = {**IDS, "dtype": "f32"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (PERMUTE | {"local_experts": 9}, "local_experts: 9 is more than the 8 experts"),
        (PERMUTE | {"quantize": FP8, "operand": FP8}, "quantize: `operand` says that x is quantised already"),
        (
            {"op": "gated_activation", "width": 8, "dtype": "f32", "activation": "gelu", "alpha": 2},
            "alpha: applies to silu, not to gelu",
        ),
        (LAYER, "needs `route`, or `routed`"),
        (LAYER | {"route": ROUTE, "routed": IDS}, "routed: cannot go with `route`"),
        (LAYER | {"route": ROUTE | {"top_k": 9}}, "route.top_k: 9 is more than the 8 experts"),
        (LAYER | {"routed": IDS, "schedule": {"down": {"tile_m": 64, "split_k": 3}}}, "split_k must be"),
    ],
)
def test_the_message_names_the_key(tmp_path, entry, message):
    spec = write_spec(tmp_path, {"name": "k", **entry})
    assert message in warpsmith("compile", spec, "--arch", "sm_90a", "--emit", "tile", status=1).stderr
