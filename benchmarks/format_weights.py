"""Random weights in the formats that go under 16-bit activations, and their values."""

from __future__ import annotations

from typing import Any

from benchmarks.suite import Arguments, Spec

BF16 = {"type": "bf16"}
MXFP4 = {"type": "e2m1", "block": [1, 32], "scale": "ue8m0"}
NVFP4 = {"type": "e2m1", "block": [1, 16], "scale": "ue4m3"}
E2M1 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def int4(block: int) -> Spec:
    return {"type": "u4", "block": [1, block], "scale": "bf16"}


def random_weights(name: str, form: Spec, *shape: int, device: str = "cuda") -> Arguments:
    """They about keep the size of what they multiply."""
    import torch

    *rows, k = shape
    if form == BF16:
        return {name: torch.randn(shape, dtype=torch.bfloat16, device=device).mul_(k**-0.5)}
    codes = torch.randint(0, 256, (*rows, k // 2), dtype=torch.uint8, device=device)
    scales = torch.rand(*rows, k // form["block"][1], device=device).add_(0.5).mul_(0.3 * k**-0.5)
    if form["scale"] == "ue8m0":
        scales = scales.log2_().round_().add_(127).to(torch.uint8)
    else:
        scales = scales.to(torch.bfloat16 if form["scale"] == "bf16" else torch.float8_e4m3fn)
    return {name: codes, f"{name}_scale": scales}


def values_of(name: str, form: Spec, tensors: Arguments, index: Any) -> Any:
    """Of the weights `name`[index], in f32."""
    import torch

    codes = tensors[name][index]
    if form == BF16:
        return codes.float()
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()
    values = nibbles - 8 if form["type"] == "u4" else torch.tensor(E2M1, device=codes.device)[nibbles]
    scales = tensors[f"{name}_scale"][index].float()
    scales = (scales - 127).exp2() if form["scale"] == "ue8m0" else scales
    return values * scales.repeat_interleave(form["block"][1], -1)
