"""A layer of experts on our `moe_layer`."""

from typing import Any

import torch
from warpsmith._arrays import spec_type

from warpsmith_plugins.linear import Quantizer
from warpsmith_plugins.matrix import Matrix, describe
from warpsmith_plugins.ops import aligned, given
from warpsmith_plugins.store import Store, UnservedError, kernels


def weight_arguments(kernel: str, gate_up: Matrix, down: Matrix) -> dict[str, torch.Tensor]:
    """Those that the kernel takes. They are views, so that they follow a refill."""
    arguments: dict[str, torch.Tensor | None] = {}
    for name, matrix in ("gate_up", gate_up), ("down", down):
        by_suffix = {"": matrix.codes, "_scale": matrix.scale, "_zero": matrix.zero, "_bias": matrix.bias}
        by_suffix["_input_scale"] = matrix.input_scale
        if matrix.global_scale is not None:
            by_suffix["_alpha"] = matrix.global_scale[:, 0]
        arguments |= {name + suffix: tensor for suffix, tensor in by_suffix.items()}
    if gate_up.global_scale is not None:
        arguments["up_alpha"] = gate_up.global_scale[:, -1]
    return given(**{each.name: arguments.get(each.name) for each in kernels[kernel].arguments})


class Experts:
    """`keys` are those of the op that the weights do not give: `route`, `routed` or `masked`, and any others."""

    def __init__(self, store: Store, gate_up: Matrix, down: Matrix, dtype: torch.dtype, **keys: Any) -> None:
        if gate_up.format != down.format:
            raise UnservedError(f"its two products have different formats, {gate_up.format} and {down.format}")
        self.matrices, self.dtype = (gate_up, down), dtype
        self.activations = gate_up.activations(store.arch, dtype)
        self.description = describe(self.activations, gate_up.format)
        self.spec: dict[str, Any] = {"op": "moe_layer", "hidden": gate_up.k, "intermediate": down.k}
        self.spec |= {"dtype": spec_type(dtype), "a": self.activations, "b": gate_up.format, **keys}
        if gate_up.bias is not None:
            self.spec["expert_bias"] = True
        self.kernel = store.get(self.spec)
        self._takes = {argument.name for argument in kernels[self.kernel].arguments}
        self._weights = weight_arguments(self.kernel, gate_up, down)
        #: For a layer that takes its tokens in the format `a`, where the caller has them in 16 bits.
        self.quantizer = Quantizer(store, gate_up, dtype) if "masked" in keys or keys.get("quantized") else None

    def __call__(self, x: torch.Tensor, **arguments: Any) -> torch.Tensor:
        """`arguments` are the op's own, such as `logits`, or `ids` and `weights`. None stands for left out."""
        if self.quantizer and x.dtype == self.dtype:
            q, scale = self.quantizer(x.flatten(0, -2))
            x, arguments["x_scale"] = (
                q.unflatten(0, x.shape[:-1]),
                None if scale is None else scale.unflatten(0, x.shape[:-1]),
            )
        if "is_padding" not in self._takes:
            # Bundles of the first release lack it, and only do more work.
            arguments.pop("is_padding", None)
        arguments = given(**arguments)
        if "out" not in arguments:
            arguments["out"] = x.new_empty((*x.shape[:-1], self.spec["hidden"]), dtype=self.dtype)
        if torch.compiler.is_compiling():
            kernels[self.kernel].run(x=x.contiguous(), **self._weights, **arguments)
        else:
            kernels[self.kernel](x=aligned(x), **self._weights, **arguments)
        return arguments["out"]

    def refill(self, gate_up: Matrix, down: Matrix) -> None:
        for held, new in zip(self.matrices, (gate_up, down), strict=True):
            held.refill(new)
