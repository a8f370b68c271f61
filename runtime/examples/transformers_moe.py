"""Replaces the MoE block of a Hugging Face Qwen3-MoE or DeepSeek-V3 with one `moe_layer` call."""

from __future__ import annotations

from typing import Any

import torch


class MoeBlock(torch.nn.Module):  # type: ignore[misc]
    """`experts` holds `gate_up`, `down` and their scales, each stacked over the experts, with any shared one last."""

    def __init__(self, layer: Any, router: Any, experts: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.layer, self.router, self.constants = layer, router, dict(experts)
        if layer.spec["route"]["bias"] != "none":
            self.constants["bias"] = router.e_score_correction_bias.float()

    def forward(self, hidden_states: torch.Tensor, **more_outputs: torch.Tensor) -> torch.Tensor:
        tokens = hidden_states.flatten(0, -2)
        logits = torch.nn.functional.linear(tokens.float(), self.router.weight.detach().float())
        out = torch.empty_like(tokens, dtype=torch.bfloat16)
        self.layer(logits=logits, x=tokens.bfloat16(), out=out, **self.constants, **more_outputs)
        return out.view_as(hidden_states).to(hidden_states.dtype)
