"""What `warpsmith.fuse` takes and returns."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import warpsmith

torch = pytest.importorskip("torch")

from tests.frontend.eager import assert_calls_agree  # noqa: E402
from tests.frontend.functions import CASES, bf16, f32, rms  # noqa: E402

TOKENS = torch.export.Dim("tokens")


def scaled(x, weight, gain=2.0):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted * weight * gain


@pytest.fixture(scope="module")
def fused():
    return warpsmith.fuse(scaled, f32(1, 8), f32(8), 3.0, dynamic_shapes={"x": {0: TOKENS}})


def launches(fused, *arguments):
    return fused.kernel.plan(**fused.bind(*arguments)[0]).launches


def test_the_ir_has_the_users_names_and_lines(fused):
    assert [each.name for each in fused.kernel.arguments] == ["x", "weight", "out"]
    assert fused.kernel.arguments[0].shape == ("tokens", 8)
    line = scaled.__code__.co_firstlineno + 1
    assert f"// test_calls.py:{line}: shifted = x - x.amax(-1, keepdim=True)" in fused.mlir
    (alias,) = re.findall(r"%shifted = arith.subf %x, .* loc\((#\w+)\)", fused.mlir)
    assert f'{alias} = loc("aten.sub"("{__file__}":{line}:5))' in fused.mlir


@pytest.mark.parametrize("x", [f32(0, 8), f32(8, 3).T, f32(3, 16)[:, ::2]], ids=["empty", "transposed", "strided"])
def test_any_rows_and_strides(fused, x):
    weight = f32(8)
    assert torch.equal(fused(x, gain=3.0, weight=weight), scaled(x, weight, 3.0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((f32(3, 8), f32(8), 4.0), "gain is 4.0, but 3.0 is compiled in"),
        ((f32(3, 9), f32(8), 3.0), r"x has the shape \[3, 9\], but must have \[tokens, 8\]"),
        ((f32(8), f32(8), 3.0), r"x has the shape \[8\]"),
        ((bf16(3, 8), f32(8), 3.0), "x is torch.bfloat16, but must be a tensor of torch.float32"),
        ((f32(3, 8), None, 3.0), "weight is None"),
        ((f32(3, 8).numpy(), f32(8), 3.0), "not ndarray"),
        ((f32(3, 8), f32(8)), r"its examples, \(x, weight, gain\)"),
    ],
)
def test_a_call_must_be_like_the_examples(fused, arguments, message):
    with pytest.raises(warpsmith.ArgumentError, match=message):
        fused(*arguments)


def test_what_the_trace_assumed_of_a_size_is_checked():
    table = f32(10, 4)
    bounded = torch.export.Dim("tokens", max=10)
    fused = warpsmith.fuse(lambda x: x + table[: x.shape[0]], f32(3, 4), dynamic_shapes=[{0: bounded}])
    x = f32(10, 4)
    assert torch.equal(fused(x), x + table)
    with pytest.raises(warpsmith.ArgumentError, match="compiled for tokens <= 10, where tokens is 11"):
        fused(f32(11, 4))


def test_a_branch_on_a_size_holds_only_for_sizes_that_take_it():
    fused = warpsmith.fuse(
        lambda x: -x if x.shape[0] % 3 else x + 1, f32(4, 4), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
    )
    x = f32(5, 4)
    assert torch.equal(fused(x), -x)
    with pytest.raises(warpsmith.ArgumentError, match="where T is 6"):
        fused(f32(6, 4))


def test_a_module_keeps_its_parameters_and_buffers():
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.LayerNorm(16)
            self.register_buffer("seen", torch.zeros(16))

        def forward(self, batch):
            self.seen += batch["x"].sum(0)
            return self.norm(batch["x"]) * batch["gains"][1]

    module, batch = Counting(), {"x": f32(4, 16), "gains": [f32(1), f32(16)]}
    fused = warpsmith.fuse(module, batch)
    assert {"batch_x", "batch_gains_1", "norm_weight", "seen"} <= {each.name for each in fused.kernel.arguments}
    torch.nn.init.normal_(module.norm.weight)
    assert_calls_agree(fused, module, [batch])
    torch.testing.assert_close(module.seen, 2 * batch["x"].sum(0))


def test_a_cache_of_any_size_is_written_in_one_launch_and_not_read():
    def write(k, slots, cache):
        cache.view(-1, 2, 8)[slots] = k
        return cache

    shapes = [{0: TOKENS}, {0: TOKENS}, {0: torch.export.Dim("blocks")}]
    fused = warpsmith.fuse(write, f32(3, 2, 8), torch.arange(3), f32(5, 4, 2, 8), dynamic_shapes=shapes)
    assert [each.role for each in fused.kernel.arguments if each.name.startswith("cache")] == ["output"]
    arguments = f32(2, 2, 8), torch.tensor([-1, 9]), f32(7, 4, 2, 8)
    assert_calls_agree(fused, write, arguments)
    assert fused(*arguments) is arguments[2]
    assert len(launches(fused, *arguments)) == 1


def test_an_index_out_of_range_reads_zeros_and_writes_nothing():
    def move(source, sink, ids):
        sink[ids] = 1.0
        return source[ids]

    source, sink, ids = f32(4, 8), torch.zeros(4, 8), torch.tensor([4, -5, 2**32 + 1])
    assert not warpsmith.fuse(move, source, sink, ids)(source, sink, ids).any()
    assert not sink.any()


def test_an_argument_that_is_written_may_not_overlap_another():
    def swap_halves(x, y):
        x.copy_(y.flip(0))

    x = f32(4, 8)
    with pytest.raises(warpsmith.ArgumentError, match="overlap"):
        warpsmith.fuse(swap_halves, x, x)(x, x)


def test_rope_with_its_norms_and_cache_writes_is_one_launch():
    function, make = CASES["rope_and_cache"]
    assert len(launches(warpsmith.fuse(function, *make(4)), *make(4))) == 1


def test_a_linear_of_batches_and_sequences_is_one_matmul():
    def project(x, weight):
        return torch.nn.functional.linear(x, weight).relu()

    dims = {0: torch.export.Dim("batch"), 1: TOKENS}
    fused = warpsmith.fuse(project, bf16(2, 3, 64), bf16(32, 64), dynamic_shapes=[dims, None])
    assert "fuse.matmul" in fused.mlir
    assert_calls_agree(fused, project, [bf16(3, 5, 64), bf16(32, 64)])


@pytest.mark.parametrize("width", [24, 9000])
def test_a_nan_ranks_first(width):
    def best(x):
        return x.argmax(-1), x.argmin(-1), *x.topk(3), x.topk(3, largest=False).values, x.logsumexp(-1)

    x = f32(3, width)
    x[0, 7], x[1, 5], x[2, 3:] = torch.nan, torch.inf, -torch.inf
    assert_calls_agree(warpsmith.fuse(best, x), best, [x])


@pytest.mark.parametrize("k", [4, 100])
def test_an_unsorted_top_k_has_the_same_elements(k):
    x = f32(3, 500)
    values, indices = warpsmith.fuse(lambda x: tuple(x.topk(k, sorted=False)), x)(x)
    assert torch.equal(values, x.gather(1, indices))
    assert torch.equal(indices.sort().values, x.topk(k).indices.sort().values)


@pytest.mark.parametrize(
    ("trips", "step"),
    [
        (9, lambda x, weight: rms(torch.nn.functional.silu(x) + x, weight)),
        (25, lambda x, weight: x.sin() * weight + x.cos()),
        (20, lambda x, weight: (x.erf() ** weight + weight / x).softmax(-1)),
        (20, lambda x, weight: x.tanh().log1p().sqrt() / weight.add(x)),
    ],
    ids=["norms", "sines", "powers", "roots"],
)
def test_a_hundred_operators_compile_in_five_seconds(trips, step):
    class Deep(torch.nn.Module):
        def forward(self, x, weight):
            for _ in range(trips):
                x = step(x, weight)
            return x

    program = torch.export.export(Deep(), (bf16(4, 4096), bf16(4096)), dynamic_shapes=[{0: TOKENS}, None])
    assert len(program.graph.nodes) > 100
    # Time on the CPU, which other work on the host does not stretch.
    start = sum(os.times()[:4])
    warpsmith.fuse(program)
    assert sum(os.times()[:4]) - start < 5


def test_threads_may_fuse_at_once():
    def fuse(width):
        return warpsmith.fuse(scaled, f32(2, width), f32(width), dynamic_shapes={"x": {0: TOKENS}})

    widths = (8, 24, 40, 56)
    with ThreadPoolExecutor(len(widths)) as pool:
        kernels = list(pool.map(fuse, widths))
    for width, kernel in zip(widths, kernels, strict=True):
        x, weight = f32(3, width), f32(width)
        torch.testing.assert_close(kernel(x, weight), scaled(x, weight))
