"""The top-k and top-p filter of vLLM's sampler, which is a function and not a layer."""

from typing import Any

import torch
from vllm.v1.sample.ops import topk_topp_sampler, topk_topp_triton

from warpsmith_plugins.ops import given
from warpsmith_plugins.store import Store, kernels


class SamplingFilter:
    """Takes the place of `apply_top_k_top_p_triton`, and passes on to it the calls that it has no kernel for."""

    description = "top-k and top-p, in place"

    def __init__(self, config: Any, store: Store) -> None:
        self._vocabulary = config.model_config.get_vocab_size()
        self._kernel = store.get({"op": "sampling_filter", "vocabulary": self._vocabulary})
        self._device, self._stock = store.device.type, topk_topp_triton.apply_top_k_top_p_triton

    def install(self) -> None:
        # vLLM 0.35 has imported it by name, and 0.36 looks it up at each call.
        topk_topp_sampler.apply_top_k_top_p_triton = topk_topp_triton.apply_top_k_top_p_triton = self

    def __call__(self, logits: torch.Tensor, k: torch.Tensor | None, p: torch.Tensor | None, **hints: Any) -> Any:
        if (logits.shape[1:], logits.dtype, logits.device.type) != ((self._vocabulary,), torch.float32, self._device):
            return self._stock(logits, k, p, **hints)
        settings = given(top_k=None if k is None else k.int(), top_p=None if p is None else p.float())
        kernels[self._kernel](logits=logits, out=logits, **settings)
        return logits
