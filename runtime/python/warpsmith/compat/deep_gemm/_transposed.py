"""The products whose `a` is [K, M] (`t.`) or whose `b` is [K, N] (`.n`), as `nt` ones on transposed views."""

from collections.abc import Callable
from typing import Any

import torch

from warpsmith.compat.deep_gemm import _products

__all__ = [
    "bf16_gemm_nn",
    "bf16_gemm_tn",
    "bf16_gemm_tt",
    "fp8_fp4_gemm_nn",
    "fp8_fp4_gemm_tn",
    "fp8_fp4_gemm_tt",
    "fp8_gemm_nn",
    "fp8_gemm_tn",
    "fp8_gemm_tt",
]


def _transposed(operand: Any) -> Any:
    return operand.mT if isinstance(operand, torch.Tensor) else tuple(part.mT for part in operand)


def _forms(nt: Callable[..., None]) -> tuple[Callable[..., None], ...]:
    def nn(a: Any, b: Any, *rest: Any, **keywords: Any) -> None:
        nt(a, _transposed(b), *rest, **keywords)

    def tn(a: Any, b: Any, *rest: Any, **keywords: Any) -> None:
        nt(_transposed(a), _transposed(b), *rest, **keywords)

    def tt(a: Any, b: Any, *rest: Any, **keywords: Any) -> None:
        nt(_transposed(a), b, *rest, **keywords)

    return nn, tn, tt


bf16_gemm_nn, bf16_gemm_tn, bf16_gemm_tt = _forms(_products.bf16_gemm_nt)
fp8_fp4_gemm_nn, fp8_fp4_gemm_tn, fp8_fp4_gemm_tt = _forms(_products.fp8_fp4_gemm_nt)
fp8_gemm_nn, fp8_gemm_tn, fp8_gemm_tt = _forms(_products.fp8_gemm_nt)
