"""In place of xLLM's CUDA ops."""

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat._calls import torch_op
from warpsmith.compat._kernels import new_routes, route_into

__all__ = ["moe_fused_topk"]


@torch_op()
def moe_fused_topk(
    gating_output: torch.Tensor,
    topk: int,
    renormalize: bool,
    correction_bias: torch.Tensor | None = None,
    scoring_func: str = "softmax",
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the ids. As in xLLM, a softmax ignores the bias."""
    if scoring_func not in ("softmax", "sigmoid"):
        raise ArgumentError(f'scoring_func is "{scoring_func}", expected softmax or sigmoid')
    weights, ids = new_routes(gating_output, topk)
    bias = correction_bias if scoring_func == "sigmoid" else None
    route_into(weights, ids, gating_output, {"bias": bias}, scoring=scoring_func, renormalize=renormalize)
    return weights, ids
