"""Lets vLLM's ordinary wheel run on the CPU: torch stands in for the compiled ops that only its CPU build has."""

import os

os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
# vLLM accepts a Triton with no driver only where the GPUs have been hidden.
os.environ |= {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}

import torch
from vllm import _cpu_ops
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.model_executor.custom_op import CustomOp
from vllm.model_executor.layers import utils
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.worker.cpu_worker import CPUWorker


def write_cache(key, value, key_cache, value_cache, slots, *_, **__):
    size = key_cache.shape[2]
    slots = slots[: len(key)]
    for cache, rows in (key_cache, key), (value_cache, value):
        cache[slots[slots >= 0] // size, :, slots[slots >= 0] % size] = rows[: len(slots)][slots >= 0]


def attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **others):
    window, sinks = others["sliding_window"], others["s_aux"]
    for request, length in enumerate(seq_lens.tolist()):
        rows = slice(*query_start_loc[request : request + 2].tolist())
        q = query[rows].float().transpose(0, 1)
        k, v = (
            cache[block_table[request].long()].transpose(0, 1).flatten(1, 2)[:, :length].float()
            for cache in (key_cache, value_cache)
        )
        k, v = (each.repeat_interleave(len(q) // len(k), 0) for each in (k, v))
        age = torch.arange(length - q.shape[1], length)[:, None] - torch.arange(length)
        scores = (q @ k.mT * scale).masked_fill((age < 0) | (age >= (window if window > 0 else length)), -torch.inf)
        if sinks is not None:
            scores = torch.cat([scores, sinks.float()[:, None, None].expand(-1, q.shape[1], 1)], -1)
        output[rows] = (scores.softmax(-1)[..., :length] @ v).transpose(0, 1)


def plain_linear(layer, **_):
    layer.cpu_linear = torch.nn.functional.linear


_cpu_ops.cpu_attn_reshape_and_cache, _cpu_ops.cpu_attention_with_kv_cache = write_cache, attend
_cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
utils.dispatch_cpu_unquantized_gemm = plain_linear
torch.ops._C.init_cpu_memory_env = lambda _: None
CustomOp.forward_cpu = RotaryEmbedding.forward_cpu = lambda op, *args, **keywords: op.forward_native(*args, **keywords)


def configure_as_for_a_gpu(config, configure=CpuPlatform.check_and_update_config):
    """The CPU platform would trace the model as one graph, without vLLM's own backend and its cache."""
    compilation = config.compilation_config
    kept = {name: getattr(compilation, name) for name in ("mode", "backend", "ir_enable_torch_wrap")}
    configure(config)
    vars(compilation).update(kept)


CpuPlatform.check_and_update_config = staticmethod(configure_as_for_a_gpu)
# It looks up compiled ops by name.
FixFunctionalizationPass.__call__ = lambda *_: None
CpuPlatform.use_custom_op_collectives = classmethod(lambda _: True)
MoERunner._select_forward = lambda runner: (
    torch.ops.vllm.moe_forward if runner._shared_experts is None else torch.ops.vllm.moe_forward_shared
)


class Worker(CPUWorker):
    """Naming it makes each worker's process import this module."""
