"""The simulator notices when the synchronisation of our own PTX is broken, and names the fault."""

import functools

import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels.arrays import place
from tests.kernels.bundle_folder import BundleFolder
from tests.kernels.gemm_oracle import MX, Product, gemm
from tests.kernels.mutation import mutated

TILE = {"tile_m": 64, "tile_n": 64, "stages": 3}
KERNELS = {
    "fp8": (gemm(64, 1024, schedule=TILE), "sm_90a"),
    "whole": (gemm(64, 1024, schedule=TILE | {"swap_ab": True, "tile_n": 8}), "sm_90a"),
    "split": (gemm(64, 1024, schedule=TILE | {"split_k": 2}), "sm_90a"),
    "sm120": (gemm(64, 1024, MX, schedule=TILE), "sm_120a"),
}
EXPECTED_BYTES = rb"(add\.s32\s+%r\d+, %r\d+,) 8192;"
PROXY_FENCE = rb"fence\.proxy\.async\.shared::cta;"
LOAD_IN_FLIGHT = r"is written by the async proxy while a load of it by warp \d may be in flight"
EARLY_READ = "is read while an asynchronous copy into it is in flight"
# The kernel, a pattern, its replacement, and the error.
MUTATIONS = {
    "no wgmma wait": ("fp8", rb"wgmma\.wait_group\.sync\.aligned 0;", b"", "reads the accumulator of a wgmma"),
    "no wgmma fence": ("fp8", rb"wgmma\.fence\.sync\.aligned;", b"", "no wgmma.fence has followed"),
    "no stage wait": ("fp8", rb"mbarrier\.test_wait\S* (%p\d+),[^;]*;", rb"setp.eq.u32 \1, 0, 0;", EARLY_READ),
    "no fence before a store": (
        "fp8",
        rb"(stmatrix[^;]*;[^;]*?)" + PROXY_FENCE,
        rb"\1",
        r"is read by the async proxy, but warp \d wrote it",
    ),
    "no fence before a copy": ("fp8", PROXY_FENCE + rb"(?=[^;]*mbarrier\.expect_tx)", b"", LOAD_IN_FLIGHT),
    "no fence before a release": ("sm120", PROXY_FENCE, b"", LOAD_IN_FLIGHT),
    "no fence after mbarrier.init": ("split", rb"fence\.mbarrier_init\S*;", b"", "no fence.mbarrier_init"),
    "wrong phase": ("fp8", rb"(mbarrier\.try_wait\.parity\S* done, \[[^\]]+\],) %r\d+", rb"\1 0", "deadlock"),
    "too many bytes": ("whole", EXPECTED_BYTES, rb"\1 8208;", "(?s)deadlock.* and 16 bytes"),
    "too few bytes": ("whole", EXPECTED_BYTES, rb"\1 0;", EARLY_READ),
}


@pytest.fixture(scope="module")
def bundle_of(device, tmp_path_factory):
    if device.name != "sim":
        pytest.skip("a broken pipeline can hang a GPU")

    @functools.cache
    def compiled(name):
        folder = tmp_path_factory.mktemp("mutations")
        BundleFolder(folder, prebuilt=False, ptx_only=True).kernel(*KERNELS[name])
        return next(folder.glob("*.wsb")).read_bytes()

    return compiled


def run(name, bundle, path):
    """The tokens' scales are M-major, so that a bulk copy can stage them."""
    path.write_bytes(bundle)
    product = Product(KERNELS[name][0], 64)
    out = product.blank()
    simulator.seed(0)
    warpsmith.load(path)["k"](**product.inputs() | {"a_scale": place(product.scales["a"].T).T}, out=out)
    product.assert_close(out)


@pytest.mark.parametrize("name", KERNELS)
def test_an_empty_mutation_is_harmless(bundle_of, tmp_path, name):
    run(name, mutated(bundle_of(name), rb"mbarrier\.init", rb"\g<0>"), tmp_path / "k.wsb")


def test_a_stage_that_does_not_wait_for_its_scales_is_wrong(bundle_of, tmp_path):
    with pytest.raises(AssertionError, match="relative_error"):
        run("whole", mutated(bundle_of("whole"), rb"cp\.async\.mbarrier\.arrive[^;]*;", b""), tmp_path / "k.wsb")


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_broken_pipeline_is_caught(bundle_of, tmp_path, mutation):
    name, pattern, replacement, message = MUTATIONS[mutation]
    with pytest.raises(warpsmith.DeviceError, match=message):
        run(name, mutated(bundle_of(name), pattern, replacement), tmp_path / "k.wsb")
