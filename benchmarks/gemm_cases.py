"""Cases of `scaled_gemm`: their operands, and the check of their results."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

from benchmarks.suite import Arguments, Case, Spec, Workload
from benchmarks.tensors import cold_copies, empty, random
from tests.kernels.gemm_oracle import FP8, MX, TOLERANCE, operand
from tests.kernels.quantized import ceil_div

MX128 = MX | {"a": operand(128)}
WHOLE_ROW = 1 << 20
RECIPES = {"fp8": FP8, "mx32": MX, "mx128": MX128, "mxpacked": MX128 | {"b": operand(WHOLE_ROW, "f32")}}
MASKED_CAPACITY = 128
CHECKED_ROWS = 64
COLUMN_ALIGNMENT = 16


@dataclass(frozen=True)
class Shape:
    """`rows` are those of one group."""

    layout: str
    groups: int
    rows: int
    n: int
    k: int

    def spec(self, recipe: Spec) -> Spec:
        return {"op": "scaled_gemm", "layout": self.layout, "groups": self.groups, "n": self.n, "k": self.k, **recipe}

    def token_rows(self) -> tuple[int, ...]:
        return (self.groups, MASKED_CAPACITY) if self.layout == "masked" else (self.groups * self.rows,)


def random_codes(*shape: int) -> Any:
    import torch

    return random(*shape).mul_(64).clamp_(-448, 448).to(torch.float8_e4m3fn)


def random_scales(rows: tuple[int, ...], k: int, description: Spec) -> Any:
    import torch

    shape = (*rows[:-1], ceil_div(rows[-1], description["block"][0]), ceil_div(k, description["block"][1]))
    if description["scale"] == "f32":
        return torch.rand(shape, device="cuda").add_(0.5).mul_(2**-7)
    return torch.randint(118, 122, shape, dtype=torch.uint8, device="cuda")


def mn_major(scales: Any) -> Any:
    """With every column aligned, whatever the rows: a peer would otherwise spend a launch on copying them."""
    *outer, rows, columns = scales.shape
    padded = rows + -rows % (COLUMN_ALIGNMENT // scales.itemsize)
    return scales.new_zeros(*outer, columns, padded).mT[..., :rows, :].copy_(scales)


def dequantize(codes: Any, scales: Any, block: list[int]) -> Any:
    scales = scales if scales.is_floating_point() else (scales.float() - 127).exp2()
    rows, k = codes.shape
    return codes.float() * scales.repeat_interleave(block[0], 0)[:rows].repeat_interleave(min(block[1], k), 1)[:, :k]


def check(shape: Shape, recipe: Spec, tensors: Arguments) -> None:
    """Every row is written, and some of the first, a middle and the last group are right."""
    import torch

    a, a_scale, out = (
        tensors[name].unflatten(0, (shape.groups, -1)) if tensors[name].ndim == 2 else tensors[name]
        for name in ("a", "a_scale", "out")
    )
    b, b_scale = (tensors[name] if shape.layout != "dense" else tensors[name][None] for name in ("b", "b_scale"))
    assert out[:, : shape.rows].isfinite().all()
    rows = torch.linspace(0, shape.rows - 1, min(shape.rows, CHECKED_ROWS), device="cuda").long()
    for group in {0, shape.groups // 2, shape.groups - 1}:
        tokens = dequantize(a[group].view(torch.uint8)[rows].view(a.dtype), a_scale[group][rows], recipe["a"]["block"])
        want = tokens @ dequantize(b[group], b_scale[group], recipe["b"]["block"]).T
        error = float((out[group][rows] - want).norm() / want.norm())
        assert error <= TOLERANCE["bf16"], f"group {group} has the relative error {error}"


def tensors_of(shape: Shape, recipe: Spec) -> Arguments:
    """The tokens' scales are MN-major, as the peers had them."""
    tokens, weights = shape.token_rows(), (shape.n,) if shape.layout == "dense" else (shape.groups, shape.n)
    return {
        "a": random_codes(*tokens, shape.k),
        "a_scale": mn_major(random_scales(tokens, shape.k, recipe["a"])),
        "b": random_codes(*weights, shape.k),
        "b_scale": random_scales(weights, shape.k, recipe["b"]),
        "out": empty(*tokens, shape.n),
    }


def routing_of(shape: Shape) -> Arguments:
    import torch

    groups = torch.arange(shape.groups, dtype=torch.int32, device="cuda")
    if shape.layout == "masked":
        return {"counts": torch.full_like(groups, shape.rows), "expected_m": shape.rows}
    return {"group_ids": groups.repeat_interleave(shape.rows)} if shape.layout == "contiguous" else {}


def prepare(shape: Shape, recipe: Spec, prepack: Any = None) -> Workload:
    """The weights rotate through cold copies. The tokens stay, as when the kernel before has just written them."""
    import warpsmith

    given = MX128 if prepack else recipe
    tensors = tensors_of(shape, given) | routing_of(shape)
    weights = {"b": tensors["b"], "b_scale": tensors["b_scale"]}
    b, b_scale = warpsmith.prepack(prepack.func, *weights.values())[:2] if prepack else weights.values()
    copies = [tensors | cold for cold in cold_copies(b=b, b_scale=b_scale)]
    return Workload(copies, ("out",), lambda used: check(shape, given, used | weights))


def shape_of(case: str) -> Shape:
    """Of RECIPE/KIND/SIZES. With groups among the sizes, the kind is the layout."""
    _, kind, text = case.split("/")
    sizes = {key: int(value) for key, value in re.findall(r"([gmnk])(\d+)", text)}
    return Shape(kind if "g" in sizes else "dense", sizes.get("g", 1), sizes["m"], sizes["n"], sizes["k"])


def gemm_case(name: str) -> Case:
    shape, recipe = shape_of(name), RECIPES[name.split("/")[0]]
    prepacks = [{"op": "prepack_mxfp8", "k": shape.k}] if name.startswith("mxpacked/") else []
    return Case(name, shape.spec(recipe), functools.partial(prepare, shape, recipe), prepacks)
