"""In place of vLLM's custom ops. A row whose `is_padding` is true gets the ids -1 and the weights 0."""

import torch

from warpsmith._errors import ArgumentError
from warpsmith.compat._calls import is_launching, torch_op
from warpsmith.compat._kernels import merger, new_routes, refuse, route_into

__all__ = ["grouped_topk", "merge_attn_states", "topk_hash_softplus_sqrt", "topk_sigmoid", "topk_softmax"]


def _number_slots(token_expert_indices: torch.Tensor | None) -> None:
    if token_expert_indices is not None and is_launching():
        tokens, slots = token_expert_indices.shape
        numbers = torch.arange(tokens * slots, dtype=token_expert_indices.dtype, device=token_expert_indices.device)
        token_expert_indices.copy_(numbers.view(slots, tokens).t())


@torch_op("topk_weights", "topk_ids", "token_expert_indices", topk_indices="topk_ids", bias="e_score_correction_bias")
def topk_softmax(
    topk_weights: torch.Tensor,
    topk_ids: torch.Tensor,
    token_expert_indices: torch.Tensor | None,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    e_score_correction_bias: torch.Tensor | None = None,
    is_padding: torch.Tensor | None = None,
) -> None:
    """`token_expert_indices` gets slot * T + token, at the cost of two more launches. Give None if nothing reads it."""
    inputs = {"bias": e_score_correction_bias, "is_padding": is_padding}
    route_into(topk_weights, topk_ids, gating_output, inputs, scoring="softmax", renormalize=renormalize)
    _number_slots(token_expert_indices)


@torch_op("topk_weights", "topk_ids", "token_expert_indices", topk_indices="topk_ids", bias="e_score_correction_bias")
def topk_sigmoid(
    topk_weights: torch.Tensor,
    topk_ids: torch.Tensor,
    token_expert_indices: torch.Tensor | None,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    e_score_correction_bias: torch.Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    is_padding: torch.Tensor | None = None,
) -> None:
    inputs = {"bias": e_score_correction_bias, "scale": routed_scaling_factor, "is_padding": is_padding}
    route_into(topk_weights, topk_ids, gating_output, inputs, scoring="sigmoid", renormalize=renormalize)
    _number_slots(token_expert_indices)


@torch_op("topk_weights", "topk_indices", "token_expert_indices")
def topk_hash_softplus_sqrt(
    topk_weights: torch.Tensor,
    topk_indices: torch.Tensor,
    token_expert_indices: torch.Tensor | None,
    gating_output: torch.Tensor,
    renormalize: bool = False,
    routed_scaling_factor: float = 1.0,
    e_score_correction_bias: torch.Tensor | None = None,
    input_tokens: torch.Tensor | None = None,
    hash_indices_table: torch.Tensor | None = None,
    is_padding: torch.Tensor | None = None,
    bias_vl: torch.Tensor | None = None,
    image_sentinel_lo: int = 0,
) -> None:
    """With `hash_indices_table`, that gives the experts of each of `input_tokens`, and the bias has no effect."""
    refuse(bias_vl=bias_vl)
    inputs = {"scale": routed_scaling_factor, "is_padding": is_padding}
    keys = {"scoring": "sqrt_softplus", "renormalize": renormalize}
    if hash_indices_table is None:
        inputs["bias"] = e_score_correction_bias
    elif input_tokens is None:
        raise ArgumentError("hash_indices_table needs input_tokens")
    else:
        inputs |= {"token_ids": input_tokens.int(), "expert_table": hash_indices_table.int()}
        keys["vocabulary"] = hash_indices_table.shape[0]
    route_into(topk_weights, topk_indices, gating_output, inputs, **keys)
    _number_slots(token_expert_indices)


@torch_op(n_group="num_expert_group")
def grouped_topk(
    scores: torch.Tensor,
    num_expert_group: int,
    topk_group: int,
    topk: int,
    renormalize: bool,
    routed_scaling_factor: float,
    bias: torch.Tensor,
    scoring_func: int = 0,
    is_padding: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the ids. `scoring_func` is 0 for scores that are ready, and 1 for a sigmoid."""
    if scoring_func not in (0, 1):
        raise ArgumentError(f"scoring_func is {scoring_func}, expected 0 (none) or 1 (sigmoid)")
    weights, ids = new_routes(scores, topk)
    inputs = {"bias": bias, "scale": routed_scaling_factor, "is_padding": is_padding}
    keys = {"scoring": "sigmoid" if scoring_func else "none", "groups": num_expert_group, "top_groups": topk_group}
    route_into(weights, ids, scores, inputs, **keys, renormalize=renormalize)
    return weights, ids


@torch_op("output", "output_lse")
def merge_attn_states(
    output: torch.Tensor,
    prefix_output: torch.Tensor,
    prefix_lse: torch.Tensor,
    suffix_output: torch.Tensor,
    suffix_lse: torch.Tensor,
    output_lse: torch.Tensor | None = None,
    prefill_tokens_with_context: int | None = None,
    output_scale: torch.Tensor | None = None,
) -> None:
    """Log-sum-exps are in base e, and shaped [heads, tokens]. An FP8 output is divided by `output_scale`.

    Tokens from `prefill_tokens_with_context` on take the suffix alone; their prefix is never read, and may be missing.
    """
    merge = merger("pair", prefix_output, "e", output.dtype)
    scale = {} if output_scale is None else {"out_scale": output_scale.reshape(1)}
    states = {"v_a": prefix_output, "s_a": prefix_lse.t(), "v_b": suffix_output, "s_b": suffix_lse.t(), "v": output}
    if output_lse is not None:
        states["s"] = output_lse.t()
    if (split := prefill_tokens_with_context) is not None:
        if not 0 <= split <= output.shape[0]:
            raise ArgumentError(f"prefill_tokens_with_context is {split}, expected 0 to {output.shape[0]} tokens")
        if split < output.shape[0]:
            rest = {name: tensor[split:] for name, tensor in states.items()}
            rest |= {"v_a": rest["v_b"], "s_a": rest["s_b"]}
            merge(**rest, **scale, mask=output.new_zeros(1, dtype=torch.uint8).expand(output.shape[0] - split))
            states = {name: tensor[:split] for name, tensor in states.items()}
    merge(**states, **scale)
