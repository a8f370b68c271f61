"""Our experts between the prepare and finalize steps of vLLM's modular kernel, which move tokens among ranks."""

from typing import Any

import torch
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.fused_moe import modular_kernel as modular
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.oracle.base import make_moe_kernel
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import (
    TopKWeightAndReduceDelegate,
    TopKWeightAndReduceNoOP,
)

from warpsmith_plugins.experts import Experts
from warpsmith_plugins.matrix import DISPATCHED_FP8, Format
from warpsmith_plugins.store import UnservedError

_BACKENDS = ("allgather_reducescatter", "deepep_high_throughput", "deepep_low_latency", "nixl_ep")


def is_needed(moe: Any) -> bool:
    parallel = moe.moe_parallel_config
    spreads_tokens = parallel.dp_size > 1 or parallel.pcp_size > 1 or moe.is_sequence_parallel
    return bool(spreads_tokens or parallel.use_all2all_kernels)


def layer_keys(moe: Any, activations: Format) -> dict[str, Any]:
    parallel = moe.moe_parallel_config
    if parallel.use_passthrough_all2all or (parallel.use_all2all_kernels and parallel.all2all_backend not in _BACKENDS):
        raise UnservedError(f"its tokens travel by {parallel.all2all_backend}")
    if moe.activation_format.is_batched:
        return {"masked": {"experts": moe.num_local_experts}}
    keys: dict[str, Any] = {"routed": {"experts": moe.num_experts, "top_k": moe.experts_per_token}}
    return keys | {"quantized": True} if activations == DISPATCHED_FP8 else keys


def quant_config(experts: Experts) -> Any:
    """Tells the prepare step in which format to send."""
    if experts.quantizer and experts.activations == DISPATCHED_FP8:
        return FusedMoEQuantConfig.make(torch.float8_e4m3fn, block_shape=[128, 128])
    return FusedMoEQuantConfig.make()


class _Dispatched(modular.FusedMoEExpertsModular):  # type: ignore[misc]
    def __init__(self, experts: Experts, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.experts = experts

    # Only vLLM's own choice among kernels asks these, and ours was made before.
    _supports_current_device = _supports_no_act_and_mul = _supports_quant_scheme = staticmethod(lambda *_: True)
    _supports_activation = _supports_parallel_config = staticmethod(lambda *_: True)


class _Rows(_Dispatched):
    @staticmethod
    def activation_format() -> Any:
        return modular.FusedMoEActivationFormat.Standard

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def workspace_shapes(self, rows: int, _: int, hidden: int, *__: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (rows, hidden)

    def apply(self, output: torch.Tensor, hidden_states: torch.Tensor, **call: Any) -> None:
        weights = call["topk_weights"].float()
        self.experts(
            hidden_states,
            x_scale=call["a1q_scale"],
            ids=call["topk_ids"].int(),
            # The prepare step has then applied them.
            weights=torch.ones_like(weights) if call["apply_router_weight_on_input"] else weights,
            expert_map=call["expert_map"],
            out=output,
        )


class _Masked(_Dispatched):
    @staticmethod
    def activation_format() -> Any:
        return modular.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceDelegate()

    def workspace_shapes(self, rows: int, _: int, hidden: int, *__: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (self.moe_config.num_local_experts, rows, hidden)

    def apply(self, output: torch.Tensor, hidden_states: torch.Tensor, **call: Any) -> None:
        ids, across_ranks = call["topk_ids"], get_forward_context().dp_metadata
        tokens = len(ids) if across_ranks is None else int(across_ranks.num_tokens_across_dp_cpu.sum())
        self.experts(
            hidden_states,
            x_scale=call["a1q_scale"],
            counts=call["expert_tokens_meta"].expert_num_tokens,
            expected_m=1 + tokens * ids.shape[1] // call["global_num_experts"],
            out=output,
        )


def modular_kernel(experts: Experts, quantization: Any, layer: Any) -> Any:
    kind = _Masked if "masked" in experts.spec else _Rows
    tables = layer._expert_routing_tables()
    return make_moe_kernel(quantization, layer.moe_config, kind, tables, experts_kwargs={"experts": experts})
