"""Checks a kernel on the card before a server relies on it: a layer beside plain torch, on its own weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
import warpsmith
from torch import Tensor
from torch.nn.functional import gelu, softplus
from warpsmith._arrays import empty_beside

from warpsmith_plugins.experts import Experts
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.matrix import Format, Matrix
from warpsmith_plugins.store import UnservedError

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
#: From decoding to prefill, so that each tile shape runs.
_ROWS = (1, 13, 60, 200, 1100)
_FEW_ROWS = (1, 13)


def _dequantize(matrix: Matrix, expert: Any = ..., stacked: int = 1) -> Tensor:
    codes, format_ = matrix.codes[expert], matrix.format
    if format_["type"] in ("u4", "e2m1"):
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).int()
    if format_["type"] == "e2m1":
        codes = torch.tensor([*_E2M1, *(-value for value in _E2M1)], device=codes.device)[codes]
    if matrix.scale is None:
        return codes.float()

    def spread(blocks: Tensor) -> Tensor:
        rows, k = (torch.arange(size, device=codes.device) for size in (matrix.n // stacked, matrix.k))
        parts = blocks.float().unflatten(0, (stacked, -1))[:, rows // format_["block"][0]]
        return parts.flatten(0, 1)[:, k // format_["block"][1]]

    storage = {"ue8m0": torch.float8_e8m0fnu, "ue4m3": torch.float8_e4m3fn}.get(format_["scale"], matrix.scale.dtype)
    zero = spread(matrix.zero[expert]) if matrix.zero is not None else 8 * (format_["type"] == "u4")
    weights = (codes.float() - zero) * spread(matrix.scale[expert].view(storage))
    if matrix.global_scale is None:
        return weights
    factors = matrix.global_scale[expert]
    return weights * factors.repeat_interleave(matrix.n // len(factors))[:, None]


def _sample(matrix: Matrix, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(matrix.codes.device)
    # Well inside the range that the static scale was calibrated for.
    return (x if matrix.input_scale is None else x * 16 * matrix.input_scale).to(dtype)


def _saturate(x: Tensor, matrix: Matrix, activations: Format) -> Tensor:
    if matrix.input_scale is None or "block" not in activations:
        return x
    largest = matrix.input_scale * 448 * (6 if activations["type"] == "e2m1" else 1)
    return x.clamp(-largest, largest)


def _compare(got: Tensor, want: Tensor, activations: Format, products: int) -> None:
    """The reference does not round the activations, so the bound is what their format may lose."""
    bound = products * {"e4m3": 0.05, "e2m1": 0.2}.get(activations["type"], 0.01)
    is_finite = want.to(got.dtype).isfinite()
    error = (got.float() - want)[is_finite].norm() / want[is_finite].norm().clamp_min(1e-30)
    if not error <= bound:
        raise UnservedError(f"it failed its check on this GPU: a relative error of {error:.2g} at {len(got)} rows")


def _check_linear(layer: Linear, batches: tuple[int, ...]) -> None:
    (matrix,) = layer.matrices
    weights = _dequantize(matrix)
    for rows in batches:
        x = _sample(matrix, (rows, matrix.k), layer.dtype)
        _compare(layer(x), x.float() @ weights.T, layer.quantizer.format, 1)


def activate(product: Tensor, spec: dict[str, Any]) -> Tensor:
    """What a `moe_layer` with these keys does between its two products."""

    def capped(x: Tensor, key: str) -> Tensor:
        return spec[key] * (x / spec[key]).tanh() if key in spec else x

    gate, up = product, torch.ones_like(product)
    if spec.get("gated", True):
        gate, up = product.unflatten(-1, (-1, 2)).unbind(-1) if spec.get("interleaved") else product.chunk(2, -1)
    if limit := spec.get("limit"):
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    activated = {
        "silu": lambda: capped(gate, "gate_softcap") * (spec.get("alpha", 1) * gate).sigmoid(),
        "gelu": lambda: gelu(gate),
        "gelu_tanh": lambda: gelu(gate, approximate="tanh"),
        "relu2": lambda: gate.relu().square(),
    }[spec.get("activation", "silu")]()
    return activated * (capped(up, "up_softcap") + spec.get("up_offset", 0))


def _expert(layer: Experts, expert: int, x: Tensor) -> Tensor:
    stacked = 2 if layer.spec.get("gated", True) and not layer.spec.get("interleaved") else 1
    for matrix, parts in zip(layer.matrices, (stacked, 1), strict=True):
        x = _saturate(x.float(), matrix, layer.activations) @ _dequantize(matrix, expert, parts).T
        if matrix.bias is not None:
            x = x + matrix.bias[expert]
        if matrix is layer.matrices[0]:
            x = activate(x, layer.spec)
    return x


def _routing(layer: Experts, rows: int, device: torch.device) -> tuple[dict[str, Any], Tensor, Tensor]:
    """The arguments that choose the experts, and the ids and weights that they stand for."""
    route = layer.spec.get("route") or layer.spec["routed"]
    experts, top_k = route["experts"], route["top_k"]
    generator = torch.Generator().manual_seed(0)
    # The winners are the first experts in some order, far enough ahead to win with their groups.
    ids = torch.rand(rows, min(experts, top_k + 2), generator=generator).argsort()[:, :top_k].to(device)
    arguments: dict[str, Any] = {}
    if groups := layer.spec.get("local_experts"):
        arguments["expert_map"] = torch.tensor([*range(groups), *[-1] * (experts - groups)], dtype=torch.int32).to(
            device
        )
    if "routed" in layer.spec:
        weights = torch.rand(rows, top_k, generator=generator).to(device)
        index_type = torch.int64 if route.get("index_type") == "i64" else torch.int32
        return arguments | {"ids": ids.to(index_type), "weights": weights}, ids, weights
    logits = torch.full((rows, experts), -4.0, device=device).scatter(1, ids, 1 + ids / 16)
    scores = {"softmax": logits.softmax(-1), "sigmoid": logits.sigmoid(), "sqrt_softplus": softplus(logits).sqrt()}
    weights = scores[route.get("scoring", "softmax")].gather(1, ids)
    if route.get("renormalize"):
        weights = weights / weights.sum(-1, keepdim=True)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}[route["dtype"]]
    bias = torch.zeros(experts, device=device) if route.get("bias", "none") != "none" else None
    return arguments | {"logits": logits.to(dtype), "bias": bias}, ids, weights * route.get("scale", 1)


def _check_experts(layer: Experts, batches: tuple[int, ...]) -> None:
    gate_up = layer.matrices[0]
    groups, device = len(gate_up.codes), gate_up.codes.device
    for rows in batches:
        if "masked" in layer.spec:
            x = _sample(gate_up, (groups, rows, gate_up.k), layer.dtype)
            got = layer(x, counts=torch.full((groups,), rows, dtype=torch.int32, device=device))
            _compare(got[-1], _expert(layer, groups - 1, x[-1]), layer.activations, 2)
            continue
        x = _sample(gate_up, (rows, gate_up.k), layer.dtype)
        arguments, ids, weights = _routing(layer, rows, device)
        want = torch.zeros(x.shape, device=device)
        for expert in ids[ids < groups].unique().tolist():
            token, slot = (ids == expert).nonzero().unbind(1)
            weight = weights[token, slot, None]
            before, after = (weight, 1) if layer.spec.get("weight_inputs") else (1, weight)
            want[token] += _expert(layer, expert, x[token] * before) * after
        _compare(layer(x, **arguments), want, layer.activations, 2)


@contextmanager
def _in_f32() -> Iterator[None]:
    """Servers load a model with its type as the default."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_default_dtype(default)


@_in_f32()
def check_arguments(layer: Linear | Experts) -> None:
    """A call with no rows, in which the runtime holds the weights against the kernel's signature."""
    matrix = layer.matrices[0]
    x = matrix.codes.new_empty((0, matrix.k), dtype=layer.dtype)
    if isinstance(layer, Linear):
        layer(x)
    elif "masked" in layer.spec:
        layer(x.expand(len(matrix.codes), -1, -1), counts=x.new_zeros(len(matrix.codes), dtype=torch.int32))
    else:
        layer(x, **_routing(layer, 0, x.device)[0])


@_in_f32()
def check_results(layer: Linear | Experts) -> None:
    """Raises `UnservedError` if the results differ."""
    batches = _ROWS if layer.matrices[0].codes.is_cuda else _FEW_ROWS
    if isinstance(layer, Linear):
        _check_linear(layer, batches)
    else:
        _check_experts(layer, batches)


def check_gated(layer: Linear, kernel: str) -> None:
    """A linear's kernel with the SiLU gate in its epilogue, against the linear itself."""
    gated = copy(layer)
    gated.kernel = kernel
    for rows in _ROWS if layer.matrices[0].codes.is_cuda else _FEW_ROWS:
        x = _sample(layer.matrices[0], (rows, layer.matrices[0].k), layer.dtype)
        _compare(gated(x), activate(layer(x).float(), {}), {"type": "bf16"}, 1)


def _sample_argument(argument: warpsmith.Argument, size: int, generator: torch.Generator) -> Tensor:
    """Every named size is `size`, so any index below that is in range."""
    shape = tuple(size if isinstance(axis, str) else axis for axis in argument.shape)
    tensor = empty_beside(torch.empty(0), shape, argument.dtype)
    if argument.role == "output":
        return tensor.zero_()
    if not tensor.is_floating_point():
        return tensor.copy_(torch.randperm(size, generator=generator))
    # Vectors are weights, scales or shares.
    return tensor.copy_((torch.rand if len(shape) == 1 else torch.randn)(shape, generator=generator))


def check_on_simulator(kernel: warpsmith.Kernel, device: torch.device) -> None:
    """For a kernel over rows, of which the simulator runs a few in a moment."""
    generator = torch.Generator().manual_seed(0)
    tensors = [argument for argument in kernel.arguments if argument.role != "scalar"]
    simulated = {argument.name: _sample_argument(argument, 3, generator) for argument in tensors}
    real = {name: tensor.to(device, copy=True) for name, tensor in simulated.items()}
    kernel(**simulated)
    kernel(**real)
    for argument in tensors:
        got, want = (each[argument.name].cpu().float().nan_to_num(neginf=-1e4) for each in (real, simulated))
        _compare(got, want, {"type": argument.dtype}, 1)
