"""Our SM100 kernels need each of their waits, fences and commits, and the simulator notices when one is gone."""

import re
from functools import partial

import numpy as np
import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels import format_oracle
from tests.kernels.arrays import blank
from tests.kernels.bundle_folder import BundleFolder
from tests.kernels.gemm_oracle import FP8, MX, gemm, relative_error
from tests.kernels.mutation import resealed, rewritten, with_lanes_traded
from tests.kernels.sm120_oracle import BlockScaledProduct, microscaled, nvfp4
from tests.kernels.test_formats import PRODUCT_ERROR, product
from tests.kernels.test_sm100 import FEW, STRAIGHT, TILES, W4A8, extents

FENCES = (
    rb"tcgen05\.(fence|wait|commit|dealloc)|fence\.|bar\.sync|cp\.async\.(bulk\.wait|mbarrier)|barrier\.cluster\.wait"
)
EVERY_WAIT = FENCES + rb"|mbarrier\.try_wait"
# Where consumers promote or decode, a stage passes through two rings in turn, and one ring's wait can imply the
# other's. These are the waits that stand in front of a tcgen05.ld or tcgen05.st.
TENSOR_WAITS = FENCES + rb"|mbarrier\.try_wait(?=[^;]*;[^;]*;[^;]*tcgen05\.fence::after)"
K = 640


def check_words_and_bytes(operands, kernel):
    """Scales that are not row-major take a path of their own."""
    for layout in {}, {"transposed": True}:
        out = operands.blank()
        kernel(**operands.inputs(**layout), out=out, sm_limit=2)
        operands.assert_close(out)


def block_scaled(recipe, schedule):
    """A spec, and what checks its kernel. One block or pair takes so many tiles that every ring wraps."""
    tokens, weights = extents(schedule)
    spec = gemm(2 * weights + 8, K, recipe, schedule={"stages": 2} | schedule)
    return spec, partial(check_words_and_bytes, BlockScaledProduct(spec, 2 * tokens + 1))


def sixteen_bit(formats, schedule):
    tokens, weights = extents(schedule)
    rows, n, random = 2 * tokens + 1, 2 * weights + 8, np.random.default_rng(0)
    spec = product(formats, n, K, schedule={"stages": 2} | schedule)
    a, x = format_oracle.draw(random, "a", spec["a"], rows, K)
    b, w = format_oracle.draw(random, "b", spec["b"], n, K)

    def check(kernel):
        out = blank((rows, n), "bf16")
        kernel(**a, **b, out=out, sm_limit=2)
        assert relative_error(out, x @ w.T) < PRODUCT_ERROR

    return spec, check


KERNELS = {
    "mxfp8": (block_scaled, MX, STRAIGHT, EVERY_WAIT),
    "paired w4a8": (block_scaled, W4A8, TILES["pair_of_weight_tiles"], EVERY_WAIT),
    "paired bf16": (sixteen_bit, "bf16", TILES["pair_of_weight_tiles"], EVERY_WAIT),
    # With fewer stages than sums in tensor memory, the stages alone would hold the issuer back.
    "promoted": (block_scaled, FP8, STRAIGHT | {"stages": 6}, TENSOR_WAITS),
    "decoded": (sixteen_bit, "mxfp4", FEW | {"tile_n": 16, "stages": 6}, TENSOR_WAITS),
}


class Trial:
    def __init__(self, folder, spec, check):
        BundleFolder(folder, prebuilt=False, ptx_only=True).kernel(spec, "sm_100a")
        self.bundle = next(folder.glob("*.wsb")).read_bytes()
        self._path, self._check = folder / "mutant.wsb", check
        assert self.passes(self.bundle)

    def passes(self, bundle):
        self._path.write_bytes(bundle)
        simulator.seed(0)
        with warpsmith.load(self._path) as loaded:
            loaded["k"].prepare("sim")
            try:
                self._check(loaded["k"])
            except (warpsmith.DeviceError, AssertionError):
                return False
        return True

    def passes_with(self, site, text):
        return self.passes(resealed(self.bundle[: site.start()] + text.ljust(len(site[0])) + self.bundle[site.end() :]))


@pytest.fixture(autouse=True)
def _only_simulated(device):
    if device.name != "sim":
        pytest.skip("a broken pipeline can hang a GPU")


@pytest.mark.parametrize("name", KERNELS)
def test_no_wait_fence_or_commit_can_go(tmp_path, name):
    make, recipe, schedule, pattern = KERNELS[name]
    trial = Trial(tmp_path, *make(recipe, schedule))
    needed, needless = set(), []
    for site in re.finditer(rb"(%s)[^;]*;" % pattern, trial.bundle):
        if not trial.passes_with(site, b"setp.eq.u32 done, 0, 0;" if b"try_wait" in site[0] else b"pmevent 0;"):
            needed.add(re.match(rb"\w+\.[\w:]+", site[0])[0].decode())
        elif not trial.passes_with(site, b"trap;"):
            # It is not on a path that these inputs leave out.
            needless.append((trial.bundle.count(b"\n", trial.bundle.index(b".version"), site.start()) + 1, site[0]))
    assert needless == []
    tcgen05 = {"fence::after_thread_sync", "fence::before_thread_sync", "wait::ld", "commit", "dealloc"}
    assert {f"tcgen05.{each}" for each in tcgen05} | {"mbarrier.try_wait"} <= needed
    assert ("tcgen05.wait::st" in needed) == (name == "decoded")


@pytest.mark.parametrize("recipe", [MX, microscaled("e2m1", "e2m1"), nvfp4()], ids=["mxfp8", "mxfp4", "nvfp4"])
def test_two_lanes_cannot_trade_their_scales(tmp_path, recipe):
    """Without a store of the result through shared memory, only scales are stored there, or copied by words."""
    spec = gemm(128, 256, recipe, out="f32", schedule=STRAIGHT | {"tile_n": 128, "tma_store": False})
    trial = Trial(tmp_path, spec, partial(check_words_and_bytes, BlockScaledProduct(spec, 128)))

    def passes(store, lanes):
        def trade(match):
            return with_lanes_traded(match[2], lanes, match[1] + b"moved" + match[3]) if match[0] == store else match[0]

        return trial.passes(rewritten(trial.bundle, pattern, trade))

    pattern = rb"((?:st|cp\.async\.ca)\.shared\S*\s+\[)(%r\d+)([^;]*;)"
    stores = {match[0] for match in re.finditer(pattern, trial.bundle)}
    assert len(stores) >= 2
    for store in stores:
        assert passes(store, (3, 3))
        assert not passes(store, (3, 17))
