"""In place of FlashInfer's cascade calls. Log-sum-exps are in base 2, and shaped [tokens, heads]."""

import torch

from warpsmith.compat._calls import torch_op
from warpsmith.compat._kernels import merger

__all__ = ["merge_state", "merge_state_in_place", "merge_states"]


def _new_state(like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    tokens, heads, head_dim = like.shape[0], like.shape[-2], like.shape[-1]
    return like.new_empty((tokens, heads, head_dim)), like.new_empty((tokens, heads), dtype=torch.float32)


@torch_op()
def merge_state(
    v_a: torch.Tensor, s_a: torch.Tensor, v_b: torch.Tensor, s_b: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    v, s = _new_state(v_a)
    merger("pair", v_a, "2")(v_a=v_a, s_a=s_a.float(), v_b=v_b, s_b=s_b.float(), v=v, s=s)
    return v, s


@torch_op("v", "s")
def merge_state_in_place(
    v: torch.Tensor, s: torch.Tensor, v_other: torch.Tensor, s_other: torch.Tensor, mask: torch.Tensor | None = None
) -> None:
    """A token whose `mask` is false keeps its state."""
    merger("pair", v, "2")(v_a=v, s_a=s, v_b=v_other, s_b=s_other.float(), mask=mask, v=v, s=s)


@torch_op()
def merge_states(v: torch.Tensor, s: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Merges along the second axis."""
    merged_v, merged_s = _new_state(v)
    merger("stacked", v, "2")(v_in=v, s_in=s.float(), v=merged_v, s=merged_s)
    return merged_v, merged_s
