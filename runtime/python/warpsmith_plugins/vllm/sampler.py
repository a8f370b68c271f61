"""The top-k and top-p filter of vLLM's sampler, which is a function and not a layer."""

from typing import Any

import torch
from vllm.v1.sample.ops import topk_topp_sampler, topk_topp_triton

from warpsmith_plugins.ops import given
from warpsmith_plugins.store import kernels
from warpsmith_plugins.takeover import Prepared, Takeover


class SamplingFilter:
    """Takes the place of `apply_top_k_top_p_triton`, and passes on to it the calls that it has no kernel for."""

    def __init__(self, kernel: str, vocabulary: int, device: torch.device) -> None:
        self._kernel, self._vocabulary, self._device = kernel, vocabulary, device.type
        self._stock = topk_topp_triton.apply_top_k_top_p_triton

    def __call__(self, logits: torch.Tensor, k: torch.Tensor | None, p: torch.Tensor | None, **hints: Any) -> Any:
        if (logits.shape[1:], logits.dtype, logits.device.type) != ((self._vocabulary,), torch.float32, self._device):
            return self._stock(logits, k, p, **hints)
        settings = given(top_k=None if k is None else k.int(), top_p=None if p is None else p.float())
        kernels[self._kernel](logits=logits, out=logits, **settings)
        return logits


def take(takeover: Takeover, vocabulary: int) -> None:
    spec = {"op": "sampling_filter", "vocabulary": vocabulary}
    if prepared := takeover.take("(sampler)", lambda store: Prepared(store.get(spec), "top-k and top-p, in place")):
        ours = SamplingFilter(prepared.kernel, vocabulary, takeover.store.device)
        # vLLM 0.35 has imported it by name, and 0.36 looks it up at each call.
        topk_topp_sampler.apply_top_k_top_p_triton = topk_topp_triton.apply_top_k_top_p_triton = ours
