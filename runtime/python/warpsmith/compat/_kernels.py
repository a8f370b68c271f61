"""The lookups that several libraries' calls share."""

from collections.abc import Callable
from typing import Any

import torch

from warpsmith._arrays import spec_type
from warpsmith._kernel import Kernel
from warpsmith._lookup import OneOf, find
from warpsmith.compat._calls import lookup


@lookup
def _router(
    device: torch.device,
    experts: int,
    top_k: int,
    dtype: Any,
    index_type: Any,
    scoring: str,
    biased: bool,
    renormalize: bool,
    groups: tuple[int, int],
) -> Kernel:
    return find(
        "moe_route",
        device=device,
        experts=experts,
        top_k=top_k,
        dtype=spec_type(dtype),
        scoring=scoring,
        bias="select" if biased else "none",
        groups=groups[0],
        top_groups=groups[1],
        renormalize=bool(renormalize),
        # Libraries and models guard a zero sum with either.
        renormalize_eps=OneOf(0, 1e-20),
        index_type=spec_type(index_type),
    )


def route_into(
    weights: torch.Tensor,
    ids: torch.Tensor,
    logits: torch.Tensor,
    bias: torch.Tensor | None,
    scoring: str,
    renormalize: bool,
    scale: float = 1.0,
    groups: tuple[int, int] = (1, 1),
) -> None:
    """`groups` is how many there are, and how many take part."""
    if ids.dtype is torch.uint32:
        ids = ids.view(torch.int32)
    biased = bias is not None
    kernel = _router(
        logits.device, logits.shape[-1], ids.shape[-1], logits.dtype, ids.dtype, scoring, biased, renormalize, groups
    )
    if bias is None:
        kernel(logits=logits, scale=scale, weights=weights, ids=ids)
    else:
        kernel(logits=logits, bias=bias.float(), scale=scale, weights=weights, ids=ids)


def new_routes(logits: torch.Tensor, top_k: int) -> tuple[torch.Tensor, torch.Tensor]:
    shape = (logits.shape[0], top_k)
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


@lookup
def _merger(device: torch.device, form: str, head_dim: int, dtype: Any, lse_base: str) -> Kernel:
    return find("merge_states", device=device, form=form, head_dim=head_dim, dtype=spec_type(dtype), lse_base=lse_base)


def merger(form: str, values: torch.Tensor, lse_base: str) -> Callable[..., Any]:
    return _merger(values.device, form, values.shape[-1], values.dtype, lse_base)
