"""A stage that starts on what the GEMM before it has finished gives the bits that it gives after the PDL wait."""

import numpy as np
import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels.arrays import assert_same_bits, bits
from tests.kernels.bundle_folder import BundleFolder
from tests.kernels.gemm_oracle import relative_error
from tests.kernels.mutation import mutated
from tests.kernels.test_moe_layer import SMALL, TOLERANCE, Layer

LAYER = SMALL | {"hidden": 768, "batch_invariant": True}
NARROW = {"swap_ab": True, "tile_m": 256, "tile_n": 8}
STORED_BY_TMA = {"swap_ab": True, "tile_m": 256, "tile_n": 32, "narrowest": 8}
REPORTS, AWAITS = {"report_groups": True}, {"await_groups": True}
WAITING = {"gate_up": NARROW | {"report_groups": False}, "down": NARROW | {"await_groups": False}}
SCHEDULES = {
    "groups": {"gate_up": NARROW | REPORTS, "down": NARROW | AWAITS},
    "groups_by_tma": {"gate_up": STORED_BY_TMA | REPORTS, "down": STORED_BY_TMA | AWAITS | {"weight_loader": False}},
    "groups_then_slabs": {"gate_up": NARROW | REPORTS, "down": NARROW | {"slab": 512}},
    "silent_gate_up": WAITING | {"down": NARROW | AWAITS},
    "slabs": {"down": NARROW | {"slab": 256}},
    "slabs_by_tma": {"down": {"tile_m": 128, "tile_n": 128, "slab": 256}},
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_the_same_bits_in_any_order_of_blocks(device, name):
    waiting, layer = Layer(device, LAYER | {"schedule": WAITING}), Layer(device, LAYER | {"schedule": SCHEDULES[name]})
    for seed, (tokens, sms) in enumerate([(1, 2), (7, 2), (19, 3), (19, 1)]):
        inputs = layer.inputs(tokens, seed)
        want = waiting(**inputs)
        assert relative_error(want, layer.expected(**inputs)) <= TOLERANCE
        if device.name == "sim":
            simulator.seed(seed)
        assert_same_bits(layer(**inputs, sm_limit=sms), want)


@pytest.mark.parametrize("name", ["groups", "slabs"])
@pytest.mark.parametrize(
    ("pattern", "change"),
    [(rb"fence\.acq_rel\.gpu;", b""), (rb"redux\.sync\.min", b"redux.sync.max")],
    ids=["no fence", "the fastest block"],
)
def test_a_broken_handover_is_noticed(device, tmp_path, name, pattern, change):
    if device.name != "sim":
        pytest.skip("a GPU need not show a race")
    layer = Layer(device, LAYER | {"schedule": SCHEDULES[name]})
    inputs = layer.inputs(7)
    want = layer(**inputs)
    BundleFolder(tmp_path, prebuilt=False, ptx_only=True).kernel(layer.spec, "sm_90a")
    path = next(tmp_path.glob("*.wsb"))
    path.write_bytes(mutated(path.read_bytes(), pattern, change))
    layer.kernel = warpsmith.load(path)["k"]

    def differs(seed):
        simulator.seed(seed)
        return np.any(bits(layer(**inputs, sm_limit=3)) != bits(want))

    assert any(map(differs, range(40)))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["groups", "groups_by_tma", "slabs_by_tma"])
def test_no_call_sees_the_workspace_of_the_call_before(device, name):
    spec = LAYER | {"hidden": 2048, "intermediate": 512, "route": SMALL["route"] | {"experts": 24, "top_k": 4}}
    waiting, layer = Layer(device, spec | {"schedule": WAITING}), Layer(device, spec | {"schedule": SCHEDULES[name]})
    batches = [layer.inputs(40, seed) for seed in (0, 2)]
    wanted = [waiting(**inputs) for inputs in batches]
    for call in range(12):
        assert_same_bits(layer(**batches[call % 2], sm_limit=17 + 9 * call), wanted[call % 2])
