"""What only a real GPU can show about the row-wise kernels: 64-bit offsets, CUDA graphs and streams."""

import pytest

from tests.kernels.arrays import to_numpy
from tests.kernels.norm_oracle import assert_normalized
from tests.kernels.quantized import assert_quantized
from tests.kernels.route_oracle import assert_routed
from tests.kernels.test_norm import FUSED, GEMMA, compile_norm
from tests.kernels.test_route import QWEN, compile_router

pytestmark = pytest.mark.gpu


def norm_tensors(torch, tokens, hidden):
    shapes = dict.fromkeys(("x", "residual", "out", "residual_out"), (tokens, hidden)) | {"weight": (hidden,)}
    return {name: torch.randn(shape, dtype=torch.bfloat16, device="cuda") for name, shape in shapes.items()}


def route_outputs(torch, tokens):
    return {
        "weights": torch.zeros(tokens, 8, device="cuda"),
        "ids": torch.zeros(tokens, 8, dtype=torch.int32, device="cuda"),
    }


def test_norm_and_quantise_past_2_to_the_31_elements(device):
    spec = FUSED[0]
    kernel, torch = compile_norm(device, spec), device.torch
    tokens, hidden = 2**31 // spec["hidden"] + 3, spec["hidden"]
    tensors = norm_tensors(torch, tokens, hidden)
    q = torch.empty(tokens, hidden, dtype=torch.float8_e4m3fn, device="cuda")
    q_scale = torch.empty(tokens, hidden // 128, device="cuda")
    kernel.raw(**tensors, q=q, q_scale=q_scale)
    for rows in (slice(0, 2), slice(-4, None)):
        ends = {name: to_numpy(tensor[rows] if tensor.ndim == 2 else tensor) for name, tensor in tensors.items()}
        assert_normalized(spec, **ends)
        assert_quantized(spec["quantize"], ends["out"], to_numpy(q[rows]), to_numpy(q_scale[rows]))


@pytest.mark.parametrize(("tokens", "stride"), [(2**24 + 5, 128), (3, 2**31 + 128)], ids=["many rows", "wide stride"])
def test_route_past_2_to_the_31_elements(device, tokens, stride):
    kernel, torch = compile_router(device, QWEN), device.torch
    logits = torch.empty_strided((tokens, 128), (stride, 1), dtype=torch.bfloat16, device="cuda").normal_()
    outputs = route_outputs(torch, tokens)
    kernel.raw(logits=logits, **outputs)
    assert_routed(QWEN, *(to_numpy(tensor[-9:]) for tensor in (*outputs.values(), logits)))


@pytest.mark.parametrize("pdl", [False, True], ids=["serial", "pdl"])
def test_a_graph_of_dependent_kernels_replays_on_new_data(device, pdl):
    norm, router, torch = compile_norm(device, GEMMA), compile_router(device, QWEN), device.torch
    tensors, outputs = norm_tensors(torch, 300, GEMMA["hidden"]), route_outputs(torch, 300)
    logits, valid_rows = tensors["out"][:, :128], torch.zeros(1, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        norm.raw(**tensors, pdl=pdl)
        router.raw(logits=logits, valid_rows=valid_rows, **outputs, pdl=pdl)
    for valid in (300, 7):
        tensors["x"].normal_()
        valid_rows.fill_(valid)
        graph.replay()
        assert_normalized(GEMMA, **{name: to_numpy(tensor) for name, tensor in tensors.items()})
        assert_routed(QWEN, *(to_numpy(tensor[:valid]) for tensor in (*outputs.values(), logits)))
        assert (outputs["ids"][valid:] == -1).all()


def test_a_launch_goes_to_the_current_stream(device):
    kernel, torch = compile_router(device, QWEN), device.torch
    with torch.cuda.stream(torch.cuda.Stream()):
        logits, outputs = torch.zeros(5, 128, dtype=torch.bfloat16, device="cuda"), route_outputs(torch, 5)
        # A launch on any other stream would run before the logits are filled.
        torch.cuda._sleep(20_000_000)
        kernel.raw(logits=logits.normal_(), **outputs)
        assert_routed(QWEN, *(to_numpy(tensor) for tensor in (*outputs.values(), logits)))
