"""SGLang's layers of experts. Its top-k chooses them, and its dispatcher sends the tokens and combines the results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from sglang.srt.environ import envs
from sglang.srt.layers import deep_gemm_wrapper
from sglang.srt.layers.moe.ep_moe.layer import DeepEPMoE
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.token_dispatcher.deepep import DeepEPLLCombineInput, DeepEPNormalCombineInput
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from sglang.srt.layers.moe.topk import TopKOutputChecker
from sglang.srt.layers.moe.utils import get_deepep_mode, get_moe_a2a_backend
from sglang.srt.runtime_context import get_exec, get_lora
from sglang.srt.utils import is_cuda

from warpsmith_plugins.experts import Experts
from warpsmith_plugins.matrix import DISPATCHED_FP8, Matrix
from warpsmith_plugins.readers import Parameters
from warpsmith_plugins.sglang.activation import activation_keys
from warpsmith_plugins.sglang.formats import reader_for
from warpsmith_plugins.sglang.method import StandIn
from warpsmith_plugins.store import Store, UnservedError

#: Models expect more of the others, such as packed routes or a sum that is put off.
_REPLACEABLE_RUNNERS = ("triton", "deep_gemm", "marlin", "cutlass", "flashinfer_cutlass", "flashinfer_mxfp4")


def _check(layer: Any) -> None:
    all_to_all, moe, config = get_moe_a2a_backend(), get_exec().moe, layer.moe_runner_config
    if type(layer) not in (FusedMoE, DeepEPMoE):
        raise UnservedError(f"the model runs it with {type(layer).__name__}")
    if not (all_to_all.is_none() or all_to_all.is_deepep()):
        raise UnservedError(f"its tokens travel by --moe-a2a-backend {all_to_all.value}")
    if layer.runner_backend is not None and layer.runner_backend.value not in _REPLACEABLE_RUNNERS:
        raise UnservedError(f"the model counts on --moe-runner-backend {layer.runner_backend.value}")
    if get_lora().enable_lora or get_lora().lora_paths:
        raise UnservedError("LoRA is enabled")
    if config.no_combine or config.top_k is None:
        raise UnservedError("the model adds up the experts' outputs itself")
    if hasattr(layer, "inference_moe_w13_interleaved"):
        raise UnservedError("the model has its own order of gate and up, and packs its routes")
    if envs.SGLANG_OPT_SM120_NVFP4_PHASE_LAYOUT.get():
        raise UnservedError("the model rearranges its weights between prefill and decode")
    if all_to_all.is_deepep() and get_exec().overlap.enable_single_batch_overlap:
        raise UnservedError("single-batch overlap needs a GEMM that signals its progress")
    if all_to_all.is_deepep() and moe.deepep_dispatcher_output_dtype not in ("auto", "bf16", "fp8"):
        raise UnservedError(f"DeepEP sends {moe.deepep_dispatcher_output_dtype}")


def _gate_first(gate_up: Matrix) -> Matrix:
    """For FlashInfer, SGLang loads up above gate. The global scales stay in the usual order."""
    by_row = {name: getattr(gate_up, name) for name in ("codes", "scale", "bias")}
    halves = {name: tensor.chunk(2, 1) for name, tensor in by_row.items() if tensor is not None}
    return replace(gate_up, **{name: torch.cat(pair[::-1], 1) for name, pair in halves.items()})


def _read(layer: Any, is_interleaved: bool) -> tuple[Matrix, Matrix]:
    reader, shards = reader_for(layer), 2 if layer.moe_runner_config.is_gated else 1
    gate_up = reader(Parameters(layer, [layer.intermediate_size_per_partition] * shards, "w13_"))
    down = reader(Parameters(layer, [layer.hidden_size], "w2_"))
    for matrix in gate_up, down:
        matrix.bias = matrix.bias.to(layer.params_dtype) if layer.with_bias and matrix.bias is not None else None
    if shards == 2 and getattr(layer.quant_method, "load_up_proj_weight_first", False):
        if is_interleaved:
            raise UnservedError("SGLang has loaded up before gate, though their rows alternate")
        gate_up = _gate_first(gate_up)
    # MXFP4 is padded with zeros for SGLang's kernels. Only alternating rows have all of theirs at the end.
    hidden, width = layer.hidden_size_unpadded, down.k
    if is_interleaved:
        width = getattr(layer, "loaded_intermediate_size", None) or width
    return gate_up.without_padding(shards * width, hidden), down.without_padding(hidden, width)


class Method(StandIn):
    """`check` vets each kernel. The layer is left as it is until `install`."""

    def __init__(self, layer: Any, check: Callable[[Experts], None], store: Store) -> None:
        super().__init__(layer)
        _check(layer)
        config = layer.moe_runner_config
        keys = activation_keys(config)
        self._layer, self._matrices = layer, _read(layer, "interleaved" in keys)
        if get_exec().moe.enable_eplb and not all(matrix.lies_in(layer) for matrix in self._matrices):
            raise UnservedError("EPLB would not move the scales that we derive")
        if config.apply_router_weight_on_input:
            keys["weight_inputs"] = True

        self._sends_fp8 = False
        self._is_sharded = get_moe_a2a_backend().is_none() and layer.moe_ep_size > 1
        by_format = self._deepep_keys(store) if get_moe_a2a_backend().is_deepep() else self._standard_keys()
        gate_up, down = self._matrices
        build = partial(Experts, store, gate_up, down, layer.params_dtype, **keys)
        #: By the format of the dispatcher's output.
        self.experts = {name: build(**own) for name, own in by_format.items()}
        for experts in self.experts.values():
            check(experts)
        self.description = next(iter(self.experts.values())).description
        # Off CUDA the model multiplies by the factor, and so it does after DeepEP.
        is_ours = is_cuda() and not layer.should_fuse_routed_scaling_factor_in_topk
        self._factor = (config.routed_scaling_factor or 1) if is_ours else 1

    def _standard_keys(self) -> dict[str, dict[str, Any]]:
        layer = self._layer
        keys = {"routed": {"experts": layer.num_experts, "top_k": layer.top_k}}
        return {"standard": keys | {"local_experts": layer.num_local_experts} if self._is_sharded else keys}

    def _deepep_keys(self, store: Store) -> dict[str, dict[str, Any]]:
        layer, mode, asked = self._layer, get_deepep_mode(), get_exec().moe.deepep_dispatcher_output_dtype
        # On Blackwell, DeepEP packs its scales for DeepGEMM.
        fits = not deep_gemm_wrapper.DEEPGEMM_SCALE_UE8M0
        fits = fits and self._matrices[0].activations(store.arch, layer.params_dtype) == DISPATCHED_FP8
        if asked == "fp8" and not fits:
            raise UnservedError("DeepEP is told to send FP8 in a format that these weights do not take")
        self._sends_fp8 = fits and asked != "bf16"
        by_format: dict[str, dict[str, Any]] = {}
        if mode.enable_normal():
            routed = {"routed": {"experts": layer.num_local_experts, "top_k": layer.top_k, "index_type": "i64"}}
            by_format["deepep_normal"] = routed | {"quantized": True} if self._sends_fp8 else routed
        if mode.enable_low_latency():
            by_format["deepep_ll"] = {"masked": {"experts": layer.num_local_experts}}
        return by_format

    def install(self) -> None:
        layer, dispatcher = self._layer, self._layer.dispatcher
        self._take_over(layer, self._matrices)
        if self._is_sharded:
            # Our kernel looks up the local ids, which saves the dispatcher's three launches.
            layer.register_buffer("warpsmith_expert_map", dispatcher._build_local_expert_mapping(), persistent=False)
            dispatcher.skip_local_expert_mapping = True
        if "standard" not in self.experts:
            dispatcher.set_quant_config({"dispatcher_output_dtype": "fp8" if self._sends_fp8 else "bf16"})
            # It sends DeepEPMoE through `quant_method`, as it does FusedMoE.
            layer.deprecate_flag = True

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        sent, experts = dispatch_output, self.experts[dispatch_output.format.value]
        x, x_scale = sent.hidden_states, sent.hidden_states_scale
        if sent.format.is_deepep_ll():
            out = experts(x, x_scale=x_scale, counts=sent.masked_m, expected_m=sent.expected_m)
            return DeepEPLLCombineInput(out, sent.topk_ids, sent.topk_weights)
        if sent.format.is_deepep_normal():
            out = experts(x, x_scale=x_scale, ids=sent.topk_ids.long(), weights=sent.topk_weights.float())
            return DeepEPNormalCombineInput(out, sent.topk_ids, sent.topk_weights)
        if x_scale is not None:
            raise ValueError(f"{layer.layer_name} is given tokens in a layout of SGLang's; list it in WARPSMITH_SKIP")
        routes = sent.topk_output
        if TopKOutputChecker.format_is_bypassed(routes):
            routes = routes.to_standard(layer.layer_id)
        weights, scales_after = routes.topk_weights.float(), "weight_inputs" in experts.spec
        if self._factor != 1 and not scales_after:
            weights = weights * self._factor
        expert_map = layer.warpsmith_expert_map if self._is_sharded else None
        out = experts(x, ids=routes.topk_ids.int(), weights=weights, expert_map=expert_map)
        return StandardCombineInput(out * self._factor if self._factor != 1 and scales_after else out)
