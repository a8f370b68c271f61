from __future__ import annotations

import functools
import itertools
from typing import Any

from benchmarks.suite import Arguments, Case, Comparison, Suite, Workload
from benchmarks.tensors import cold_copies, empty, random, sample_rows
from tests.kernels.arrays import to_numpy
from tests.kernels.norm_oracle import assert_normalized
from tests.kernels.quantized import assert_quantized, ceil_div

BLOCK = 128
FP8 = {"type": "e4m3", "block": [1, BLOCK], "scale": "f32"}
SHAPES = list(itertools.product((2880, 7168), (64, 1024, 16384)))
LARGE = 16384


def torch_norm(x: Any, residual: Any, weight: Any, out: Any, residual_out: Any) -> Any:
    import torch

    return torch.nn.functional.rms_norm(torch.add(x, residual, out=residual_out), weight.shape, weight, 1e-6)


def torch_quantize(x: Any, q: Any, q_scale: Any) -> Any:
    import torch

    spare = -x.shape[1] % BLOCK
    blocks = (torch.nn.functional.pad(x, (0, spare)) if spare else x).unflatten(1, (-1, BLOCK))
    scales = blocks.abs().amax(2, keepdim=True).float() / 448
    return (blocks / scales).to(q.dtype), scales


def check_norm(tensors: Arguments) -> None:
    assert (tensors["residual_out"] == tensors["x"] + tensors["residual"]).all()
    assert tensors["out"].isfinite().all()
    assert_normalized({}, **{name: sample_rows(t, 32) if t.ndim == 2 else to_numpy(t) for name, t in tensors.items()})


def check_quantize(tensors: Arguments) -> None:
    assert tensors["q"].float().isfinite().all()
    assert tensors["q_scale"].isfinite().all()
    assert_quantized(FP8, **{name: sample_rows(tensor, 32) for name, tensor in tensors.items()})


def prepare_norm(hidden: int, tokens: int) -> Workload:
    rows = {name: random(tokens, hidden) for name in ("x", "residual", "out", "residual_out")}
    copies = cold_copies(weight=random(hidden), **rows)
    moved = 2 * rows["x"].nbytes
    floor = (moved, moved) if tokens == LARGE else None
    return Workload(copies, ("out", "residual_out"), check_norm, {"torch": torch_norm}, floor)


def prepare_quantize(width: int, tokens: int) -> Workload:
    x, q = random(tokens, width), empty(tokens, width, dtype="float8_e4m3fn")
    q_scale = empty(tokens, ceil_div(width, BLOCK), dtype="float32")
    floor = (x.nbytes, q.nbytes + q_scale.nbytes) if tokens == LARGE else None
    copies = cold_copies(x=x, q=q, q_scale=q_scale)
    return Workload(copies, ("q", "q_scale"), check_quantize, {"torch": torch_quantize}, floor)


def norm_case(hidden: int, tokens: int) -> Case:
    spec = {"op": "add_rmsnorm", "hidden": hidden, "dtype": "bf16"}
    return Case(f"norm/h{hidden}_t{tokens}", spec, functools.partial(prepare_norm, hidden, tokens))


def quantize_case(width: int, tokens: int) -> Case:
    spec = {"op": "quantize", "width": width, "dtype": "bf16", "to": FP8}
    return Case(f"quantize/h{width}_t{tokens}", spec, functools.partial(prepare_quantize, width, tokens))


SUITE = Suite(
    "Norm and quantise",
    "`add_rmsnorm`, and `quantize` to e4m3 with an f32 scale per 128, on T cold rows of H bf16 values. `torch` is the "
    "same step in eager operators.",
    [case(*shape) for case in (norm_case, quantize_case) for shape in SHAPES],
    [
        Comparison("Norm and quantise, 16384 tokens", r".*_t16384", ["floor"]),
        Comparison("Norm and quantise, up to 1024 tokens", r".*_t(64|1024)", ["torch"]),
    ],
)
