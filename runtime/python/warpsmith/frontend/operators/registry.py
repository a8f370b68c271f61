from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from warpsmith.frontend.ir import Builder
from warpsmith.frontend.layout import expand
from warpsmith.frontend.tensor import Tensor, constant

aten, prims = torch.ops.aten, torch.ops.prims

#: Takes a `Call` and then the operator's own arguments. Tensors are `Tensor`s, and dynamic sizes SymPy expressions.
Lowering = Callable[..., Any]
#: By overload, or by the packet of all overloads.
LOWERINGS: dict[Any, Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


@dataclass(frozen=True)
class Call:
    builder: Builder
    #: Of the first result, as PyTorch has promoted and broadcast it.
    dtype: Any
    shape: list[Any]

    @property
    def compute_type(self) -> Any:
        """Eager computes every floating-point operator in f32, and rounds once."""
        return torch.float32 if self.dtype.is_floating_point else self.dtype

    def cast(self, x: Any, dtype: Any) -> Tensor:
        """Takes a number too."""
        return constant(self.builder, x, dtype).to(dtype)

    def promote(self, x: Any) -> Tensor:
        """An operand in `compute_type`. A number, or a tensor of rank 0, is not first rounded to the result's type."""
        return self.cast(x.to(self.dtype) if isinstance(x, Tensor) and x.rank else x, self.compute_type)

    def finish(self, x: Tensor) -> Tensor:
        return expand(x.to(self.dtype), self.shape)


def lowers(*operators: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(operators, function))
        return function

    return register


def lowering_of(operator: Any) -> Lowering | None:
    return LOWERINGS.get(operator) or LOWERINGS.get(getattr(operator, "overloadpacket", None))
