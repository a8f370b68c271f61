"""vLLM's routers and activations as keys of `moe_layer`."""

from typing import Any

from warpsmith_plugins.store import UnservedError

_PLAIN_ROUTERS = ("FusedTopKRouter", "FusedTopKBiasRouter", "GroupedTopKRouter", "CPURouter")
_SCORING = {"softmax": "softmax", "sigmoid": "sigmoid", "sqrtsoftplus": "sqrt_softplus"}
_MOST_EXPERTS, _MOST_CHOSEN = 1024, 32


def route_keys(runner: Any, config: Any) -> dict[str, Any] | None:
    """None if vLLM's router has to run: it does more than choose, or chooses in a way of the model's own."""
    router, moe = runner.router, runner.moe_config
    extras = ("eplb_state", "bias_vl", "_hash_indices_table", "custom_routing_function")
    if type(router).__name__ not in _PLAIN_ROUTERS or any(getattr(router, name, None) is not None for name in extras):
        return None
    if moe.require_decomposed_backend or config.aux_output_config.enable_return_routed_experts:
        return None
    experts, has_bias = moe.num_experts, getattr(router, "e_score_correction_bias", None) is not None
    is_grouped = getattr(router, "use_grouped_topk", hasattr(router, "topk_group"))
    groups = router.num_expert_group if is_grouped else 1
    if experts <= groups or experts % groups or experts > _MOST_EXPERTS or router.top_k > _MOST_CHOSEN:
        return None
    route = {"experts": experts, "top_k": router.top_k, "dtype": "f32", "scoring": _SCORING[router.scoring_func]}
    route["renormalize"] = bool(router.renormalize)
    if has_bias:
        route["bias"] = "select"
    if groups > 1:
        route |= {"groups": groups, "top_groups": router.topk_group}
    # Its plain top-k has no factor.
    if (is_grouped or has_bias) and router.routed_scaling_factor != 1:
        route["scale"] = router.routed_scaling_factor
    return route


def activation_keys(moe: Any) -> dict[str, Any]:
    name, limit = moe.activation.value, moe.swiglu_limit
    if moe.qat_activation_key is not None:
        raise UnservedError("its activation is rounded as in quantisation-aware training")
    if name == "swigluoai":
        if (limit, moe.swiglu_alpha, moe.swiglu_beta) in ((None, None, None), (7, 1.702, 1)):
            return {"limit": 7, "alpha": 1.702, "up_offset": 1, "interleaved": True}
    elif name == "swigluoai_uninterleave":
        return {"limit": limit, "alpha": moe.swiglu_alpha or 1, "up_offset": moe.swiglu_beta or 0}
    elif name == "situ":
        up = moe.activation_situ_linear_beta or 0
        return {"gate_softcap": moe.activation_situ_beta, **({"up_softcap": up} if up > 0 else {})}
    elif moe.swiglu_alpha is None and moe.swiglu_beta is None:
        if name == "silu":
            return {"limit": limit} if limit else {}
        if name in ("gelu", "gelu_tanh") and not limit:
            return {"activation": name}
        if name.endswith("_no_mul") and not limit:
            return {"activation": name.removesuffix("_no_mul"), "gated": False}
    raise UnservedError(
        f"its activation is {name} with limit {limit}, alpha {moe.swiglu_alpha}, beta {moe.swiglu_beta}"
    )
