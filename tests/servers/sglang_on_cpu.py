"""Runs SGLang's own loader, layers and model runner on the CPU. SGLang's state is global, so a process serves once."""

import inspect
import logging
import os
from collections import Counter
from functools import partial, partialmethod
from types import SimpleNamespace

os.environ |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
os.environ |= {"SGLANG_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "SGLANG_CPU_OMP_THREADS_BIND": "0|0"}

import torch
from sglang.benchmark import model_batch
from sglang.kernels.ops.moe import moe_fused_gate
from sglang.srt.distributed import parallel_state
from sglang.srt.layers import quantization
from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend
from sglang.srt.layers.moe.ep_moe import layer as ep_moe
from sglang.srt.layers.moe.fused_moe_triton import layer as fused_moe
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe as triton_moe
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe_triton_config
from sglang.srt.layers.moe.token_dispatcher import deepep, standard
from sglang.srt.layers.moe.topk import StandardTopKOutput, TopK, TopKOutputFormat
from sglang.srt.layers.quantization import marlin_utils, moe_wna16
from sglang.srt.layers.quantization.awq import awq
from sglang.srt.layers.quantization.fp8_utils import Mxfp8DenseGemmBackend
from sglang.srt.layers.quantization.mxfp4 import Mxfp4Config
from sglang.srt.model_executor import model_runner
from sglang.srt.models import deepseek_v2, glm4_moe, registry  # noqa: F401 (the registry imports every model, once for all forks)
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import ServerArgs

FLAGS = {"device": "cpu", "attention_backend": "torch_native", "max_total_tokens": 256, "skip_tokenizer_init": True}


def _to_fp8(x):
    """With a scale for each 128 columns, MN-major."""
    blocks = x.float().unflatten(-1, (-1, 128))
    scales = blocks.abs().amax(-1, keepdim=True) / 448
    return (blocks / scales).flatten(-2).to(torch.float8_e4m3fn), scales[..., 0].mT.contiguous().mT


class LoneDeepEP:
    """DeepEP among one rank, in torch: its normal mode for prompts, and its low-latency mode for a few tokens."""

    SLOTS = 8

    def __init__(self, *, num_local_experts, **_):
        self.experts, self.sends_fp8 = num_local_experts, True

    def set_quant_config(self, config):
        self.sends_fp8 = config.get("dispatcher_output_dtype", "fp8") == "fp8"

    def _send(self, x):
        return _to_fp8(x) if self.sends_fp8 else (x, None)

    def dispatch(self, hidden_states, topk_output):
        ids, weights = topk_output.topk_ids.long(), topk_output.topk_weights
        if len(ids) > self.SLOTS:
            return deepep.DeepEPNormalDispatchOutput(*self._send(hidden_states), ids, weights, [])
        is_sent = torch.nn.functional.one_hot(ids, self.experts).sum(1)
        self.slots = (is_sent.cumsum(0) - 1).gather(1, ids)
        received = hidden_states.new_full((self.experts, self.SLOTS, hidden_states.shape[1]), torch.nan)
        received[ids, self.slots] = hidden_states[:, None]
        return deepep.DeepEPLLDispatchOutput(*self._send(received), ids, weights, is_sent.sum(0).int(), 2)

    def combine(self, combine_input):
        out, ids, weights = combine_input
        if isinstance(combine_input, deepep.DeepEPNormalCombineInput):
            return out
        return (weights[..., None] * out[ids, self.slots]).sum(1).to(out.dtype)


def _build_layers_as_on_hopper():
    """SGLang asks the GPU and its kernel libraries which formats it may load, and with which method."""
    for module in torch.cuda, marlin_utils, moe_wna16:
        module.get_device_capability = lambda *_: (9, 0)
    model_runner.adjust_config_with_unaligned_cpu_tp = lambda config, *_: config
    quantization.QUANTIZATION_METHODS["mxfp4"] = Mxfp4Config
    awq._is_cuda = marlin_utils._is_cuda = True
    fused_moe.MaybeTboDeepEPDispatcher = LoneDeepEP
    ep_moe.deep_gemm_wrapper = SimpleNamespace(ENABLE_JIT_DEEPGEMM=True)
    # As Granite does. Without it, SGLang drops the MXFP4 experts of compressed-tensors.
    fused_moe.FusedMoE.__init__ = partialmethod(fused_moe.FusedMoE.__init__, serves_fused_mxfp4=False)


def _count_launches():
    from warpsmith_plugins.store import kernels

    launches = Counter()

    class Counted:
        def __init__(self, kernel):
            self.kernel = kernel

        def __getattr__(self, name):
            return getattr(self.kernel, name)

        def __call__(self, **arguments):
            launches[" ".join([self.spec["op"], *(key for key in ("masked", "quantized") if key in self.spec)])] += 1
            self.kernel(**arguments)

    kernels.update({name: Counted(kernel) for name, kernel in kernels.items()})
    return launches


def _start(folder, environment, flags, rank):
    os.environ.update(environment)
    # SGLang compiles some helpers of its own, which takes long on the CPU.
    torch.compiler.set_stance("force_eager")
    log = []
    logging.getLogger("sglang.warpsmith").addFilter(lambda record: log.append(record.getMessage()) or True)
    model_batch.get_tokenizer = lambda *_, **__: None
    parallel_state.init_model_parallel_group = partial(parallel_state.init_model_parallel_group, use_pynccl=False)
    standard.get_device = lambda: "cpu"
    TorchNativeAttnBackend.get_cuda_graph_seq_len_fill_value = lambda _: 1
    _build_layers_as_on_hopper()
    load_plugins()
    arguments = ServerArgs(model_path=str(folder), **FLAGS | flags)
    arguments.resolve_once()
    runner, *_ = model_batch._load_rank_model(arguments, SimpleNamespace(nccl_port=flags["nccl_port"]), 0, rank, False)
    return runner, log


def generate(folder, environment, flags, rank, *, tokens, update_from=None, scales_as_on_cuda=False):
    """The logits after all but the last of each row of tokens, and after that one."""
    if scales_as_on_cuda:
        from warpsmith_plugins.sglang import experts

        # There the layer applies `routed_scaling_factor`, and elsewhere the model does.
        experts.is_cuda = lambda: True
    runner, log = _start(folder, environment, flags, rank)
    glm4_moe._is_cuda = scales_as_on_cuda
    if update_from:
        # Bailing's loader does so, to requantise them.
        for name, parameter in runner.torch_runner.model.named_parameters():
            parameter.data = parameter.data.clone() if "scale" in name else parameter.data
    update = update_from and runner.torch_runner.weight_updater.update_weights_from_disk(str(update_from), "auto")
    launches = _count_launches()
    requests = model_batch.prepare_synthetic_inputs_for_latency_test(0, 0, [row[:-1] for row in tokens])
    for request in requests:
        request.rid = str(request.rid)
    _, after_prompt, batch = runner.extend(requests)
    _, after_step = runner.decode(torch.tensor([row[-1] for row in tokens]), batch)
    logits = torch.stack([after_prompt, after_step], 1).tolist()
    return SimpleNamespace(logits=logits, log="\n".join(log), launches=dict(launches), update=update)


def run_block(folder, environment, flags, rank, *, x, leaves_routing_to_experts=False):
    """The last layer's block of experts alone, for models whose attention does not run on the CPU."""
    model_runner.ModelRunner.init_attention_backends = model_runner.ModelRunner.init_cuda_graphs = lambda _: None
    deepseek_v2.get_rope_wrapper = lambda *_, **__: torch.nn.Identity()
    runner, log = _start(folder, environment, flags, rank)
    launches, block = _count_launches(), runner.torch_runner.model.model.layers[-1].mlp
    if leaves_routing_to_experts:
        block.topk.topk_config.output_format, block.topk.topk_config.torch_native = TopKOutputFormat.BYPASSED, True
        block.topk.forward = lambda *arguments: TopK.forward_cuda(block.topk, *arguments)
    out = block(torch.tensor(x).bfloat16()).float()
    # The decoder layer around it would add up the ranks.
    torch.distributed.all_reduce(out)
    return SimpleNamespace(out=out.tolist(), log="\n".join(log), launches=dict(launches))


def take_tied_layers(folder, environment, flags, rank, *, variables):
    """The table for a first layer that is marked as Inkling's experts and MXFP8 linears on Blackwell are."""
    from warpsmith_plugins.sglang.model import take_layers

    runner, log = _start(folder, environment | {"WARPSMITH_ENABLE": "0"}, flags, rank)
    os.environ.update(variables)
    first, second = runner.torch_runner.model.model.layers
    first.mlp.experts.inference_moe_w13_interleaved = True
    method = first.self_attn.o_proj.quant_method
    method.use_mxfp8, method.mxfp8_dense_backend = True, Mxfp8DenseGemmBackend.FLASHINFER_CUTLASS
    layers = {"tied_experts": first.mlp.experts, "tied_linear": first.self_attn.o_proj, "experts": second.mlp.experts}
    take_layers(torch.nn.ModuleDict(layers), torch.device("cpu"))
    return "\n".join(log)


def run_linear(folder, environment, flags, rank, *, x):
    """In each way that models call one, and traced."""
    runner, _ = _start(folder, environment, flags, rank)
    layer, x = runner.torch_runner.model.model.layers[0].self_attn.o_proj, torch.tensor(x).bfloat16()
    given = torch.empty(len(x), layer.output_size, dtype=x.dtype)
    layer(x, output_tensor=given)
    results = [layer(x)[0], layer(x[None])[0][0], layer(_to_fp8(x))[0], given, _traced(layer)(x)[0]]
    return [each.tolist() for each in results]


def _traced(module):
    torch.compiler.set_stance("default")
    return torch.compile(module, fullgraph=True, backend="aot_eager")


def _align_blocks(ids, block, experts, *_, **__):
    """SGLang's `moe_align_block_size`, which is CUDA, with a block for each slot."""
    slots = torch.full((ids.numel(), block), ids.numel(), dtype=torch.int32)
    slots[:, 0] = torch.arange(ids.numel())
    return slots.flatten(), ids.flatten().int(), torch.tensor([slots.numel()], dtype=torch.int32)


def run_both_ways(folder, environment, flags, rank, *, settings):
    """For each dict of a FusedMoE's settings, what SGLang's Triton kernels give, and then what the plug-in does."""
    from warpsmith_plugins.sglang.model import take_layers

    _, log = _start(folder, environment | {"WARPSMITH_ENABLE": "0"}, flags, rank)
    triton_moe.moe_align_block_size, triton_moe._has_vllm_ops = _align_blocks, False
    fused_moe_triton_config.get_device_name = lambda: "none"
    triton_moe.outplace_fused_experts = inspect.unwrap(triton_moe.outplace_fused_experts)
    torch.manual_seed(0)
    layers = torch.nn.ModuleList(
        fused_moe.FusedMoE(4, 128, 128, 0, 2, params_dtype=torch.float16, inplace=False, **each) for each in settings
    )
    for parameter in layers.parameters():
        parameter.normal_(std=0.25)
    x, routes = (
        torch.randn(3, 128).half(),
        StandardTopKOutput(torch.rand(3, 2), torch.rand(3, 4).topk(2)[1].int(), None),
    )
    for layer in layers:
        layer.quant_method.forward = layer.quant_method.forward_cuda
    stock = [layer(x, routes).tolist() for layer in layers]
    take_layers(layers, x.device)
    traced = _traced(layers[0])(x, routes).tolist()
    torch.compiler.set_stance("force_eager")
    launches = _count_launches()
    ours = [layer(x, routes).tolist() for layer in layers]
    return SimpleNamespace(stock=stock, ours=ours, traced=traced, launches=dict(launches), log="\n".join(log))


def run_gates(logits, bias, options):
    """SGLang's Triton router in its interpreter, and then ours."""
    import warpsmith
    from warpsmith.compat import sglang

    spec, keywords = options
    keywords = {name: torch.tensor(value) if isinstance(value, list) else value for name, value in keywords.items()}
    with warpsmith.compile(spec, "sm_90a"):
        routes = [
            each.moe_fused_gate(torch.tensor(logits), torch.tensor(bias), **keywords)
            for each in (moe_fused_gate, sglang)
        ]
    return [[tensor.tolist() for tensor in pair] for pair in routes]
