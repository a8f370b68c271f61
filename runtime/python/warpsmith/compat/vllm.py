"""In place of vLLM's custom ops."""

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat._calls import is_launching, torch_op
from warpsmith.compat._kernels import merger, new_routes, route_into

__all__ = ["grouped_topk", "merge_attn_states", "topk_sigmoid", "topk_softmax"]


def _number_slots(token_expert_indices: torch.Tensor | None) -> None:
    if token_expert_indices is not None and is_launching():
        tokens, slots = token_expert_indices.shape
        numbers = torch.arange(tokens * slots, dtype=token_expert_indices.dtype, device=token_expert_indices.device)
        token_expert_indices.copy_(numbers.view(slots, tokens).t())


@torch_op("topk_weights", "topk_indices", "token_expert_indices")
def topk_softmax(
    topk_weights: torch.Tensor,
    topk_indices: torch.Tensor,
    token_expert_indices: torch.Tensor | None,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    bias: torch.Tensor | None = None,
) -> None:
    """`token_expert_indices` gets slot * T + token, at the cost of two more launches. Give None if nothing reads it."""
    route_into(topk_weights, topk_indices, gating_output, bias, "softmax", renormalize)
    _number_slots(token_expert_indices)


@torch_op("topk_weights", "topk_indices", "token_expert_indices")
def topk_sigmoid(
    topk_weights: torch.Tensor,
    topk_indices: torch.Tensor,
    token_expert_indices: torch.Tensor | None,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    bias: torch.Tensor | None = None,
    routed_scaling_factor: float = 1.0,
) -> None:
    route_into(topk_weights, topk_indices, gating_output, bias, "sigmoid", renormalize, routed_scaling_factor)
    _number_slots(token_expert_indices)


@torch_op()
def grouped_topk(
    scores: torch.Tensor,
    n_group: int,
    topk_group: int,
    topk: int,
    renormalize: bool,
    routed_scaling_factor: float,
    bias: torch.Tensor,
    scoring_func: int = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the ids. `scoring_func` is 0 for scores that are ready, and 1 for a sigmoid."""
    if scoring_func not in (0, 1):
        raise ArgumentError(f"scoring_func is {scoring_func}, expected 0 (none) or 1 (sigmoid)")
    weights, ids = new_routes(scores, topk)
    scoring = "sigmoid" if scoring_func else "none"
    route_into(weights, ids, scores, bias, scoring, renormalize, routed_scaling_factor, (n_group, topk_group))
    return weights, ids


@torch_op("output", "output_lse")
def merge_attn_states(
    output: torch.Tensor,
    prefix_output: torch.Tensor,
    prefix_lse: torch.Tensor,
    suffix_output: torch.Tensor,
    suffix_lse: torch.Tensor,
    output_lse: torch.Tensor | None = None,
) -> None:
    """Log-sum-exps are in base e, and shaped [heads, tokens]."""
    merger("pair", prefix_output, "e")(
        v_a=prefix_output,
        s_a=prefix_lse.t(),
        v_b=suffix_output,
        s_b=suffix_lse.t(),
        v=output,
        s=None if output_lse is None else output_lse.t(),
    )
