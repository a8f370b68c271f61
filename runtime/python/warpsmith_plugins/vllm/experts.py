"""vLLM's layers of experts. Its runner keeps the shared experts and the reduction over ranks."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner

from warpsmith_plugins.experts import Experts
from warpsmith_plugins.matrix import Matrix
from warpsmith_plugins.readers import Parameters, Reader
from warpsmith_plugins.store import Store, UnservedError
from warpsmith_plugins.vllm import dispatch
from warpsmith_plugins.vllm.formats import reader_for
from warpsmith_plugins.vllm.routing import activation_keys, route_keys

_ASKED_BY_LOADERS = ("weight_scale_refine", "weight_dtype", "use_global_sf", "uses_weight_scale_2_pattern")


def _read(layer: Any, reader: Reader) -> tuple[Matrix, Matrix]:
    moe = layer.moe_config
    hidden, width, shards = moe.hidden_dim, moe.intermediate_size_per_partition, moe.w13_num_shards
    gate_up, down = reader(Parameters(layer, [width] * shards, "w13_")), reader(Parameters(layer, [hidden], "w2_"))
    if not moe.has_bias:
        gate_up.bias = down.bias = None
    if (hidden, width) == (moe.hidden_dim_unpadded, moe.intermediate_size_per_partition_unpadded):
        return gate_up, down
    # Only these start out as zeros.
    if gate_up.format.get("scale") != "ue8m0" or gate_up.format["type"] != "e2m1":
        raise UnservedError("vLLM has padded it for a kernel of its own")
    if not dispatch.is_needed(moe):
        hidden = moe.hidden_dim_unpadded
    # With several ranks, some of the padding holds weights.
    if moe.tp_size == 1 and moe.activation.value == "swigluoai":
        width = moe.intermediate_size_per_partition_unpadded
    return gate_up.without_padding(shards * width, hidden), down.without_padding(hidden, width)


class WarpsmithMoEMethod(FusedMoEMethodBase):  # type: ignore[misc]
    def __init__(self, experts: Experts, layer: Any) -> None:
        super().__init__(layer.moe_config)
        self.experts, self._reader, self._is_first_load = experts, reader_for(layer), True
        self.moe_quant_config = dispatch.quant_config(experts)
        for name in _ASKED_BY_LOADERS:
            if hasattr(layer.quant_method, name):
                setattr(self, name, getattr(layer.quant_method, name))

    @property
    def is_monolithic(self) -> bool:
        return "route" in self.experts.spec

    @property
    def skip_forward_padding(self) -> bool:
        return bool(self.experts.spec["hidden"] == self.moe.hidden_dim_unpadded)

    @property
    def supports_eplb(self) -> bool:
        return True

    def create_weights(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("the layer has its weights already")

    def get_fused_moe_quant_config(self, layer: Any) -> Any:
        return self.moe_quant_config

    def process_weights_after_loading(self, layer: Any) -> None:
        """vLLM calls it again when it has loaded new weights in the checkpoint's layout."""
        if not self._is_first_load:
            matrices = _read(layer, self._reader)
            self.experts.refill(*matrices)
            for matrix in matrices:
                matrix.move_into(layer)
        elif dispatch.is_needed(self.moe):
            self.moe_kernel = dispatch.modular_kernel(self.experts, self.moe_quant_config, layer)
        self._is_first_load = False

    def apply_monolithic(self, layer: Any, x: torch.Tensor, router_logits: torch.Tensor, **_: Any) -> torch.Tensor:
        bias = layer.e_score_correction_bias
        return self.experts(
            x,
            logits=router_logits.float(),
            bias=None if bias is None else bias.data.float(),
            is_padding=get_moe_padding_mask(x.shape[0]),
            expert_map=layer.expert_map,
        )

    def apply(
        self, layer: Any, x: torch.Tensor, topk_weights: torch.Tensor, topk_ids: torch.Tensor, **shared: Any
    ) -> torch.Tensor:
        if self.moe_kernel is None:
            return self.experts(x, ids=topk_ids.int(), weights=topk_weights.float(), expert_map=layer.expert_map)
        return self.moe_kernel.apply(
            x,
            *(matrix.codes for matrix in self.experts.matrices),
            topk_weights,
            topk_ids,
            activation=layer.activation,
            global_num_experts=layer.global_num_experts,
            expert_map=layer.expert_map,
            apply_router_weight_on_input=layer.apply_router_weight_on_input,
            **shared,
        )


def _check(runner: Any, matrices: tuple[Matrix, Matrix]) -> None:
    layer, moe = runner.routed_experts, runner.moe_config
    if type(runner) is not MoERunner:
        raise UnservedError(f"the model runs it with {type(runner).__name__}")
    if moe.is_lora_enabled:
        raise UnservedError("LoRA is enabled")
    if moe.use_deferred_moe_finalize:
        raise UnservedError("the model sums the experts' results itself")
    if layer.expert_map_manager.num_fused_shared_experts:
        raise UnservedError("its shared experts are fused into it")
    method = type(layer.quant_method).__name__
    if moe.activation.value == "swigluoai" and method not in ("GptOssMxfp4MoEMethod", "UnquantizedFusedMoEMethod"):
        raise UnservedError(f"whether {method} interleaves gate and up depends on vLLM's kernel")
    if moe.moe_parallel_config.enable_eplb and not all(matrix.lies_in(layer) for matrix in matrices):
        raise UnservedError("EPLB would not move the scales that we derive")


def build(runner: Any, config: Any, store: Store) -> Experts:
    layer, moe = runner.routed_experts, runner.moe_config
    matrices = _read(layer, reader_for(layer))
    _check(runner, matrices)
    if config.parallel_config.enable_elastic_ep:
        raise UnservedError("elastic expert parallelism rebuilds it")
    keys = activation_keys(moe)
    if dispatch.is_needed(moe):
        keys |= dispatch.layer_keys(moe, matrices[0].activations(store.arch, moe.in_dtype))
    else:
        route = route_keys(runner, config)
        keys |= {"route": route} if route else {"routed": {"experts": moe.num_experts, "top_k": moe.experts_per_token}}
        if layer.apply_router_weight_on_input:
            keys["weight_inputs"] = True
    if layer.expert_map is not None and "masked" not in keys:
        keys["local_experts"] = moe.num_local_experts
    return Experts(store, *matrices, moe.in_dtype, **keys)


def install(runner: Any, experts: Experts) -> None:
    layer = runner.routed_experts
    # To load new weights, vLLM tells the checkpoint's layout by the name of this class.
    method = type(type(layer.quant_method).__name__, (WarpsmithMoEMethod,), {})(experts, layer)
    # Some of vLLM's are modules, whose place torch gives to no other kind of object.
    del layer.quant_method
    layer.quant_method = method
    for matrix in experts.matrices:
        matrix.move_into(layer)


def gate_of(runner: Any, block: torch.nn.Module) -> torch.nn.Module | None:
    """The linear that gives the layer its logits, which the runner calls, or else the block around it."""
    gates = (child for child in block.children() if isinstance(child, GateLinear))
    return runner.gate or next((gate for gate in gates if gate.output_size == runner.moe_config.num_experts), None)
