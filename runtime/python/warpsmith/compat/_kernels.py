"""The lookups that several libraries' calls share."""

from collections.abc import Callable
from typing import Any

import torch

from warpsmith._arrays import spec_type
from warpsmith._errors import ArgumentError
from warpsmith._kernel import Kernel
from warpsmith._lookup import OneOf, find
from warpsmith.compat._calls import lookup


@lookup
def _router(device: torch.device, dtype: Any, index_type: Any, renormalize_eps: float = 0, **keys: Any) -> Kernel:
    # Libraries and models guard a zero sum with either.
    guard = OneOf(0, 1e-20) if renormalize_eps in (0, 1e-20) else renormalize_eps
    shape = {"experts": keys.pop("experts"), "top_k": keys.pop("top_k"), "dtype": spec_type(dtype)}
    return find("moe_route", device=device, **shape, **keys, renormalize_eps=guard, index_type=spec_type(index_type))


def route_into(
    weights: torch.Tensor, ids: torch.Tensor, logits: torch.Tensor, inputs: dict[str, Any], **keys: Any
) -> None:
    """Runs the `moe_route` with these spec keys. Those of its further `inputs` that are None are left out."""
    if ids.dtype is torch.uint32:
        ids = ids.view(torch.int32)
    # A bundle from before an optional input was added still serves the calls without it.
    given = {"scale": 1.0} | {name: value for name, value in inputs.items() if value is not None}
    if "bias" in given:
        given["bias"] = inputs["bias"].float()
        keys.setdefault("bias", "select")
    else:
        keys["bias"] = "none"
    top_k = ids.shape[-1] - keys.get("shared_experts", 0)
    kernel = _router(logits.device, logits.dtype, ids.dtype, experts=logits.shape[-1], top_k=top_k, **keys)
    kernel(logits=logits, weights=weights, ids=ids, **given)


def new_routes(logits: torch.Tensor, top_k: int) -> tuple[torch.Tensor, torch.Tensor]:
    shape = (logits.shape[0], top_k)
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


@lookup
def _merger(device: torch.device, form: str, head_dim: int, dtype: Any, out_dtype: Any, lse_base: str) -> Kernel:
    types = {"dtype": spec_type(dtype), "out_dtype": None if out_dtype is dtype else spec_type(out_dtype)}
    return find("merge_states", device=device, form=form, head_dim=head_dim, **types, lse_base=lse_base)


def merger(form: str, values: torch.Tensor, lse_base: str, out_dtype: Any = None) -> Callable[..., Any]:
    return _merger(values.device, form, values.shape[-1], values.dtype, out_dtype or values.dtype, lse_base)


def refuse(**features: Any) -> None:
    """Raises if a call uses one of these parameters, for which there is no kernel."""
    for name, value in features.items():
        if value is not None:
            raise ArgumentError(f"{name} is not supported; it must be None")
