"""Calls on torch tensors: directly, as a registered op, and on a GPU's streams and graphs."""

import pytest
import warpsmith


def test_views_parameters_and_narrow_types(sample, torch):
    x = torch.nn.Parameter(torch.randn(8, 3))
    assert torch.equal(sample["axpy"].run(x=x.t(), alpha=4)["y"], 4 * x.t())
    assert torch.equal(sample["twice"].run(x=x.t())["y"], 4 * x.t())
    for name, dtype in (("bf16", torch.bfloat16), ("e4m3", torch.float8_e4m3fn)):
        narrow = torch.randn(6).to(dtype)[::2]
        y = sample[f"copy_{name}"].run(narrow)["y"]
        assert (y.dtype, y.device) == (dtype, x.device)
        assert torch.equal(y.float(), narrow.float())


def test_a_kernel_is_a_torch_op(sample, torch):
    op = sample["axpy"].torch_op
    x, bias = torch.randn(3, 8), torch.randn(8)
    torch.library.opcheck(op, (x, bias, torch.empty_like(x), 4.0))

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def layer(x):
        y = torch.empty_like(x)
        op(x=x + 1, y=y)
        op(x=y, bias=bias, y=y, alpha=4.0)
        return y

    for rows in (3, 6):
        x = torch.randn(rows, 8)
        assert torch.equal(layer(x), 8 * (x + 1) + bias)


@pytest.mark.gpu
def test_a_first_call_can_be_captured_with_its_workspace(sample, torch):
    x, y = torch.zeros(3, 8), torch.zeros(3, 8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sample["twice"](x, y)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(y, 4 * x)


@pytest.mark.gpu
def test_a_call_runs_on_the_current_or_the_given_stream(sample, torch):
    x, y, z = torch.zeros(3, 3, 8)
    sample.prepare()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)
        x.fill_(1)
        sample["axpy"](x=x, y=y)
    sample["axpy"](x=y, y=z, stream=stream.cuda_stream)
    stream.synchronize()
    assert (z == 4).all()


@pytest.mark.gpu
def test_a_thread_without_a_context_can_call(sample, torch):
    from concurrent.futures import ThreadPoolExecutor

    x, y = torch.randn(2, 3, 8)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sample["axpy"], x=x, y=y).result()
    assert torch.equal(y, 2 * x)
    with pytest.raises(warpsmith.ArgumentError, match="y is on cpu, but x is on cuda:0"):
        sample["axpy"](x=x, y=y.cpu())
