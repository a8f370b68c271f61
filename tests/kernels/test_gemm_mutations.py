"""The simulator notices when the synchronisation of our own PTX is broken."""

import pytest
import warpsmith

from tests.kernels.bundle_folder import BundleFolder
from tests.kernels.gemm_oracle import Product, gemm
from tests.kernels.mutation import mutated

SPEC = gemm(64, 1024, schedule={"tile_m": 64, "tile_n": 64, "stages": 3})


@pytest.fixture(scope="module")
def bundle(device, tmp_path_factory):
    if device.name != "sim":
        pytest.skip("a broken pipeline can hang a GPU")
    folder = tmp_path_factory.mktemp("mutations")
    BundleFolder(folder, prebuilt=False).kernel(SPEC, "sm_90a")
    return next(folder.glob("*.wsb")).read_bytes()


def mutant(bundle, pattern, replacement, path):
    path.write_bytes(mutated(bundle, pattern, replacement))
    return warpsmith.load(path)["k"]


def test_an_empty_mutation_is_harmless(bundle, tmp_path):
    Product(SPEC, 64).check(mutant(bundle, rb"(wgmma\.wait_group)", rb"\1", tmp_path / "k.wsb"))


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (rb"wgmma\.wait_group\.sync\.aligned 0;", b"", "in flight"),
        (rb"@!done bra again;(\s+\}[^{]*?wgmma\.fence)", rb"\1", "."),
        (rb"fence\.proxy\.async\.shared::cta;", b"", "fence.proxy.async"),
        (rb"(mbarrier\.try_wait\.parity\S* done, \[[^\]]+\],) %r\d+", rb"\1 0", "deadlock"),
        (rb"(expect_tx\S* _, \[[^\]]+\],) 16384", rb"\1 16400", "deadlock"),
        (rb"(expect_tx\S* _, \[[^\]]+\],) 16384", rb"\1 8192", "."),
    ],
    ids=["no wgmma wait", "no stage wait", "no proxy fence", "wrong phase", "too many bytes", "too few bytes"],
)
def test_a_broken_pipeline_is_caught(bundle, tmp_path, pattern, replacement, message):
    kernel = mutant(bundle, pattern, replacement, tmp_path / "k.wsb")
    with pytest.raises(warpsmith.Error, match=message):
        Product(SPEC, 64).check(kernel)
