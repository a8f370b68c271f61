"""`scaled_gemm` at sizes that only a GPU runs in time."""

import pytest

from tests.kernels.arrays import assert_same_bits
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("recipe", [FP8, MX], ids=["fp8", "mx"])
def test_many_waves_of_skewed_groups(device, recipe):
    spec = gemm(2112, 1056, recipe, layout="offsets", groups=7)
    kernel = device.compile(spec)
    Product(spec, [1500, 0, 0, 1, 700, 129, 0]).check_every_variant(kernel)


@pytest.mark.parametrize(("n", "k"), [(1408, 2560), (5376, 1024)])
def test_every_plan_of_a_dense_product_gives_the_same_bits_twice(device, n, k):
    spec = gemm(n, k)
    kernel = device.compile(spec)
    for rows in (5, 45, 333):
        product = Product(spec, rows)
        inputs = product.inputs()
        for variant in kernel.variants:
            first, second = product.blank(), product.blank()
            kernel(**inputs, out=first, variant=variant)
            kernel(**inputs, out=second, variant=variant)
            product.assert_close(first)
            assert_same_bits(first, second)


def ones(torch, *shape):
    return torch.full(shape, 0x38, dtype=torch.uint8, device="cuda").view(torch.float8_e4m3fn)


def test_weights_past_two_to_the_31(device):
    kernel = device.compile(gemm(14336, 4096, layout="masked", groups=40, out="f32"))
    torch = device.torch
    b, counts = ones(torch, 40, 14336, 4096), torch.tensor([0] * 39 + [3], dtype=torch.int32, device="cuda")
    b[39, -1].view(torch.uint8).fill_(0x40)
    scales = {"a_scale": torch.ones(40, 4, 32, device="cuda"), "b_scale": torch.ones(40, 112, 32, device="cuda")}
    for variant in kernel.variants:
        out = torch.zeros(40, 4, 14336, device="cuda")
        kernel.raw(a=ones(torch, 40, 4, 4096), b=b, counts=counts, out=out, variant=variant, **scales)
        assert (out[39, :3, -1] == 8192).all()
        assert (out[39, :3, :-1] == 4096).all()
        assert out.count_nonzero() == 3 * 14336


def test_tokens_and_output_past_two_to_the_31(device):
    kernel = device.compile(gemm(2048, 2048, MX))
    torch, rows = device.torch, 2**20 + 3
    a_scale, b_scale = (torch.full((n, 64), 127, dtype=torch.uint8, device="cuda") for n in (rows, 2048))
    a_scale[-1] = 128
    out = torch.zeros(rows, 2048, dtype=torch.bfloat16, device="cuda")
    kernel.raw(a=ones(torch, rows, 2048), a_scale=a_scale, b=ones(torch, 2048, 2048), b_scale=b_scale, out=out)
    assert (out[-1] == 4096).all()
    assert (out[:-1] == 2048).all()


def test_one_graph_replays_with_other_routing(device):
    spec = gemm(2112, 1056, layout="offsets", groups=7)
    kernel, torch = device.compile(spec), device.torch
    offsets = torch.zeros(8, dtype=torch.int32, device="cuda")
    b_scale = torch.arange(1.0, 8.0, device="cuda")[:, None, None].expand(7, 17, 9)
    inputs = {
        "a": ones(torch, 300, 1056),
        "a_scale": torch.ones(300, 9, device="cuda"),
        "b": ones(torch, 7, 2112, 1056),
    }
    out, graph = torch.zeros(300, 2112, dtype=torch.bfloat16, device="cuda"), torch.cuda.CUDAGraph()
    kernel.raw.prepare()
    with torch.cuda.graph(graph):
        kernel.raw(**inputs, b_scale=b_scale, offsets=offsets, out=out)
    for counts in [300, 0, 0, 0, 0, 0, 0], [1, 2, 0, 200, 0, 7, 90]:
        offsets[1:] = torch.tensor(counts).cumsum(0)
        graph.replay()
        want = 1056 * torch.arange(1.0, 8.0).repeat_interleave(torch.tensor(counts))
        assert (out.cpu() == want.bfloat16()[:, None]).all()
