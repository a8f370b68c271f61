"""In place of SGLang's kernels: those of `sgl_kernel`, and `moe_fused_gate` of `sglang.kernels.ops.moe`."""

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat._calls import torch_op
from warpsmith.compat._kernels import merger, new_routes, refuse, route_into

__all__ = ["merge_state_v2", "moe_fused_gate", "topk_sigmoid", "topk_softmax"]

_SCORINGS = {"sigmoid": "sigmoid", "softmax": "softmax", "sqrtsoftplus": "sqrt_softplus"}


@torch_op("v", "s")
def _merge_state(
    v_a: torch.Tensor, s_a: torch.Tensor, v_b: torch.Tensor, s_b: torch.Tensor, v: torch.Tensor, s: torch.Tensor
) -> None:
    merger("pair", v_a, "e")(v_a=v_a, s_a=s_a.float(), v_b=v_b, s_b=s_b.float(), v=v, s=s)


def merge_state_v2(
    v_a: torch.Tensor,
    s_a: torch.Tensor,
    v_b: torch.Tensor,
    s_b: torch.Tensor,
    v_merged: torch.Tensor | None = None,
    s_merged: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log-sum-exps are in base e, and shaped [tokens, heads]."""
    v = torch.empty_like(v_a) if v_merged is None else v_merged
    s = torch.empty_like(s_a, dtype=torch.float32) if s_merged is None else s_merged
    _merge_state(v_a, s_a, v_b, s_b, v, s)
    return v, s


@torch_op("topk_weights", "topk_ids")
def topk_softmax(
    topk_weights: torch.Tensor,
    topk_ids: torch.Tensor,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    moe_softcapping: float = 0.0,
    correction_bias: torch.Tensor | None = None,
) -> None:
    """Unlike vLLM's, the bias is added to the logits, so it changes the weights too."""
    keys = {"scoring": "softmax", "bias": "logit", "softcap": moe_softcapping, "renormalize": renormalize}
    route_into(topk_weights, topk_ids, gating_output, {"bias": correction_bias}, **keys)


@torch_op("topk_weights", "topk_ids")
def topk_sigmoid(
    topk_weights: torch.Tensor,
    topk_ids: torch.Tensor,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    correction_bias: torch.Tensor | None = None,
) -> None:
    inputs = {"bias": correction_bias}
    route_into(topk_weights, topk_ids, gating_output, inputs, scoring="sigmoid", renormalize=renormalize)


def _padding_of_gathered_ranks(real_rows: torch.Tensor, tokens: int) -> torch.Tensor:
    """Each data-parallel rank has an equal share of the rows, with its real ones first."""
    ranks = real_rows.shape[0]
    if tokens % ranks:
        raise ArgumentError(f"dp_real_rows has {ranks} ranks, which cannot share {tokens} rows equally")
    return (torch.arange(tokens // ranks, device=real_rows.device) >= real_rows[:, None]).flatten()


@torch_op()
def _moe_fused_gate(
    scores: torch.Tensor,
    bias: torch.Tensor | None,
    valid_rows: torch.Tensor | None,
    is_padding: torch.Tensor | None,
    slots: int,
    shared_experts: int,
    scoring: str,
    softcap: float,
    groups: int,
    top_groups: int,
    renormalize: bool,
    renormalize_eps: float,
    scale: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    weights, ids = new_routes(scores, slots)
    inputs = {"bias": bias, "valid_rows": valid_rows, "is_padding": is_padding, "scale": scale}
    keys = {"scoring": scoring, "bias": "logit" if scoring == "softmax" else "select", "softcap": softcap}
    keys |= {"groups": groups, "top_groups": top_groups, "shared_experts": shared_experts}
    route_into(weights, ids, scores, inputs, **keys, renormalize=renormalize, renormalize_eps=renormalize_eps)
    return weights, ids


def moe_fused_gate(
    scores: torch.Tensor,
    bias: torch.Tensor | None,
    topk: int,
    scoring_func: str = "sigmoid",
    num_fused_shared_experts: int = 0,
    renormalize: bool = True,
    routed_scaling_factor: float | None = 1.0,
    apply_routed_scaling_factor_on_output: bool = False,
    moe_softcapping: float = 0.0,
    num_expert_group: int = 1,
    topk_group: int = 1,
    *,
    bias_alt: torch.Tensor | None = None,
    input_ids: torch.Tensor | None = None,
    bias_alt_token_id: int | None = None,
    num_token_non_padded: torch.Tensor | None = None,
    dp_real_rows: torch.Tensor | None = None,
    renormalize_epsilon: float = 0.0,
    packed_out: torch.Tensor | None = None,
    sqrtsoftplus_log1p: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the ids. `topk` counts the shared experts.

    Unless the factor is applied here, the caller multiplies the layer's whole result by it, so a shared expert weighs
    its reciprocal.
    """
    refuse(input_ids=input_ids, packed_out=packed_out)
    if (scoring := _SCORINGS.get(scoring_func.lower())) is None:
        raise ArgumentError(f'scoring_func is "{scoring_func}", expected one of {", ".join(_SCORINGS)}')
    grouped = num_expert_group > 1
    if grouped and (scoring == "softmax" or bias is None):
        raise ArgumentError("groups of experts need a bias, and sigmoid or sqrtsoftplus scores")
    factor = 1.0 if routed_scaling_factor is None else routed_scaling_factor
    weights, ids = _moe_fused_gate(
        scores,
        bias,
        None if num_token_non_padded is None else num_token_non_padded.int().reshape(1),
        None if dp_real_rows is None else _padding_of_gathered_ranks(dp_real_rows, scores.shape[0]),
        topk,
        num_fused_shared_experts,
        scoring,
        moe_softcapping if scoring == "softmax" else 0.0,
        num_expert_group if grouped else 1,
        topk_group if grouped else 1,
        renormalize,
        renormalize_epsilon if renormalize else 0.0,
        factor if apply_routed_scaling_factor_on_output else 1.0,
    )
    if num_fused_shared_experts and factor != 1 and not apply_routed_scaling_factor_on_output:
        weights[:, -num_fused_shared_experts:] /= factor
    return weights, ids
