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


def test_the_short_cut_takes_and_refuses_what_the_general_way_does(sample, torch):
    axpy, (x, y) = sample["axpy"], torch.randn(2, 3, 8)
    axpy(alpha=3, sm_limit=1, y=y, pdl=False, bias=None, x=x)
    assert torch.equal(y, 3 * x)
    axpy(x, None, y, **{"".join(("al", "pha")): 0.5})
    assert torch.equal(y, x / 2)
    for arguments, keywords, message in (
        ((x, None, y[:2]), {}, "y has shape"),
        ((x, None, y, 1, 2), {}, "1 too many"),
        ((x, None, y), {"beta": 1}, 'no argument "beta"'),
        ((x, None, y), {"sm_limit": -1}, "sm_limit must be"),
        ((x, None, y, x), {}, "alpha is a tensor"),
    ):
        with pytest.raises(warpsmith.ArgumentError, match=message):
            axpy(*arguments, **keywords)
    with pytest.raises(TypeError, match="multiple values for argument 'x'"):
        axpy(x, x=x, y=y)
    call = axpy.__call__
    sample.close()
    with pytest.raises(warpsmith.ArgumentError, match="closed"):
        call(x=x, y=y)


def test_a_device_error_keeps_its_kind(sample_path, torch):
    x = torch.zeros(1, 8, device="cpu")
    with warpsmith.load(sample_path, simulated_arch="sm_75") as bundle, pytest.raises(warpsmith.DeviceError):
        bundle["axpy"](x=x, y=x)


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
