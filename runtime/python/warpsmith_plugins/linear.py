"""A linear layer on our kernels."""

from typing import Any

import torch
from warpsmith._arrays import spec_type

from warpsmith_plugins import ops
from warpsmith_plugins.matrix import STATIC_FP8, Matrix, describe
from warpsmith_plugins.store import Store


class Quantizer:
    """Turns rows of 16-bit activations into the operand of a product."""

    def __init__(self, store: Store, matrix: Matrix, dtype: torch.dtype) -> None:
        self.format = matrix.activations(store.arch, dtype)
        self.is_static = self.format == STATIC_FP8
        self.kernel, self.input_scale = None, None
        if "block" in self.format:
            self.kernel = store.get({"op": "quantize", "width": matrix.k, "dtype": spec_type(dtype), "to": self.format})
            self.input_scale = matrix.input_scale

    def __call__(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The scales are None unless each row has its own."""
        if self.kernel is None:
            return x, None
        q, scale = ops.quantize(x, self.input_scale, self.kernel)
        return q, None if self.is_static else scale


class Linear:
    """`x @ matrix.T + bias` for x of any rank. With `has_bias`, a call may give one."""

    def __init__(
        self,
        store: Store,
        matrix: Matrix,
        dtype: torch.dtype,
        *,
        has_bias: bool = False,
        out: torch.dtype | None = None,
    ) -> None:
        self.matrices, self.dtype, self.out = (matrix,), dtype, out or dtype
        self.quantizer = Quantizer(store, matrix, dtype)
        self.description = describe(self.quantizer.format, matrix.format)
        self.spec: dict[str, Any] = {"op": "scaled_gemm", "n": matrix.n, "k": matrix.k, "out": spec_type(self.out)}
        self.spec |= {"a": self.quantizer.format, "b": matrix.format, "constant_weights": True}
        if has_bias:
            self.spec["epilogue"] = {"bias": True}
        self.kernel = store.get(self.spec)
        self._no_bias = matrix.codes.new_zeros(matrix.n, dtype=self.out) if has_bias else None
        self._alpha = self._global_scale()

    def __call__(self, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        rows = x if x.ndim == 2 else x.reshape(-1, x.shape[-1])
        out = self.multiply(*self.quantizer(rows.to(self.dtype)), bias)
        return out if x.ndim == 2 else out.view(*x.shape[:-1], out.shape[-1])

    def multiply(self, a: torch.Tensor, a_scale: torch.Tensor | None, bias: torch.Tensor | None) -> torch.Tensor:
        """For rows that are in the quantiser's format already."""
        (matrix,) = self.matrices
        if self.quantizer.is_static:
            a_scale = self.quantizer.input_scale[None]  # type: ignore[index]
        fused = self._no_bias if bias is None or self._no_bias is None else bias.to(self.out)
        out = ops.gemm(a, a_scale, matrix.codes, matrix.scale, matrix.zero, self._alpha, fused, self.kernel)
        return out + bias if bias is not None and fused is None else out

    def refill(self, matrix: Matrix) -> None:
        self.matrices[0].refill(matrix)
        if self._alpha is not None:
            self._alpha.copy_(self._global_scale())

    def _global_scale(self) -> torch.Tensor | None:
        of_weights, of_rows = self.matrices[0].global_scale, self.quantizer.input_scale
        return of_weights if of_weights is None or of_rows is None else of_weights * of_rows
