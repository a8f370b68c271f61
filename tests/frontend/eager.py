"""Holds a fused function against the same function run eagerly."""

import torch
import warpsmith
from torch.utils import _pytree as pytree

# Of the largest value, so that cancellation passes. Two units of a 16-bit type.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def dynamic_shapes(make):
    """The dimensions that follow the argument of `make` are dynamic."""
    tokens = torch.export.Dim("tokens", max=1024)

    def dims(small, large):
        if not isinstance(small, torch.Tensor):
            return None
        return {dim: tokens for dim in range(small.ndim) if small.shape[dim] != large.shape[dim]} or None

    return [dims(*pair) for pair in zip(make(5), make(6), strict=True)]


def assert_agrees(got, want, precision=None):
    """`precision` is the type that limits a result which is stored in a wider one."""
    if not isinstance(want, torch.Tensor):
        assert got == want
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype not in TOLERANCES:
        assert torch.equal(
            got.cpu().contiguous().flatten().view(torch.uint8), want.contiguous().flatten().view(torch.uint8)
        )
        return
    tolerance = max(TOLERANCES[want.dtype], TOLERANCES.get(precision, 0))
    scale = float(want.nan_to_num(0, 0, 0).abs().float().mean()) if want.numel() else 0
    torch.testing.assert_close(got.cpu(), want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)


def assert_calls_agree(fused, function, arguments, device="cpu", precision=None):
    """Compares the results, and the arguments afterwards."""
    ours = pytree.tree_map_only(torch.Tensor, lambda each: each.to(device, copy=True), arguments)
    got = fused(*ours)
    with torch.no_grad():
        want = function(*arguments)
    assert pytree.tree_structure(got) == pytree.tree_structure(want)
    for pair in zip(pytree.tree_leaves((got, ours)), pytree.tree_leaves((want, arguments)), strict=True):
        assert_agrees(*pair, precision)


def assert_fuses(function, make, *, static=0, precision=None):
    """`make` gives the arguments for a number of tokens. That number is compiled in if it is given as `static`."""
    torch.manual_seed(0)
    fused = warpsmith.fuse(function, *make(static or 5), dynamic_shapes=None if static else dynamic_shapes(make))
    for tokens in [static] if static else (1, 7):
        assert_calls_agree(fused, function, make(tokens), precision=precision)
    return fused
