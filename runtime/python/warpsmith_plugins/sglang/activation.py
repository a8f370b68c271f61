"""The keys of `moe_layer` for the activation that SGLang's runner would apply."""

from typing import Any

from warpsmith_plugins.store import UnservedError


def activation_keys(config: Any) -> dict[str, Any]:
    """`config` is a `MoeRunnerConfig`. What its alpha and its two limits mean depends on which of them it has."""
    alpha, beta, limit = config.gemm1_alpha, config.gemm1_beta, config.gemm1_clamp_limit
    settings = (alpha, beta, limit, config.swiglu_limit)
    name = "silu" if config.activation == "silu_rounded" else config.activation
    match name, config.is_gated, settings:
        case "silu" | "gelu" | "gelu_tanh" | "relu2", gated, (None, None, None, None):
            return ({} if name == "silu" else {"activation": name}) | ({} if gated else {"gated": False})
        case "silu", True, (None, None, None, clamp):
            return {"limit": clamp}
        case "silu", True, (_, _, _, None) if alpha is not None and limit is not None:
            keys = {"alpha": alpha, "limit": limit, "up_offset": 1 if beta is None else beta}
            return keys | {"interleaved": True} if config.gate_up_interleaved else keys
        case "situ", True, (_, None, _, None):
            return {"gate_softcap": 4 if alpha is None else alpha} | ({} if limit is None else {"up_softcap": limit})
    given = [
        f"{key} {value}" for key, value in zip(("alpha", "beta", "clamp", "limit"), settings, strict=True) if value
    ]
    raise UnservedError(f"its activation is {' with '.join([config.activation, *given])}")
