"""Complex tensors as pairs of real ones, for RoPE written as `view_as_real(view_as_complex(x) * turns)`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from warpsmith.frontend import layout
from warpsmith.frontend.operators.registry import Call, Lowering, aten, lowers
from warpsmith.frontend.operators.shapes import RESHAPES
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor, apply

_MOVES = (*RESHAPES, aten.alias.default, aten.clone.default, aten.expand.default, aten.permute.default)
_PICKS = (aten.slice.Tensor, aten.select.int, aten.index.Tensor, aten.index_select.default)


@dataclass(frozen=True)
class Complex:
    real: Tensor
    imaginary: Tensor


@lowers(aten.view_as_complex)
def from_pairs(_: Call | None, x: Tensor) -> Complex:
    return Complex(*(layout.squeeze(layout.narrow(x, x.rank - 1, part, 1), x.rank - 1) for part in (0, 1)))


lowers(aten.polar)(lambda _, size, angle: Complex(size * apply("math.cos", angle), size * apply("math.sin", angle)))
lowers(aten.complex)(lambda _, real, imaginary: Complex(*layout.broadcast_together([real, imaginary])))


def lower_complex(
    operator: Any, lowering: Lowering | None, call: Call, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """For an operator that has a complex operand."""
    x, *others = arguments
    if operator == aten.view_as_real.default:
        return layout.concat([layout.unsqueeze(part, part.rank) for part in (x.real, x.imaginary)], x.real.rank)
    if operator == aten.mul.Tensor and all(isinstance(each, Complex) for each in arguments):
        (y,) = others
        return Complex(x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real)
    if lowering and operator in (*_MOVES, *_PICKS):
        of_parts = replace(call, dtype=torch.float32)
        return Complex(*(lowering(of_parts, part, *others, **options) for part in (x.real, x.imaginary)))
    raise UnsupportedError("complex tensors can only be viewed, indexed and multiplied with each other")
