"""Starts real vLLM engines with the plug-in: on a GPU if there is one, and otherwise on the simulator."""

import gc
import logging
import os
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from warpsmith.distributed import Group
from warpsmith_plugins.store import kernels

ROOT = Path(__file__).parents[2]
ON_GPU = torch.cuda.is_available()
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "build/python"), os.environ.get("PYTHONPATH", "")])
os.environ |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "VLLM_DEEP_GEMM_WARMUP": "skip", "VLLM_ALLOW_INSECURE_SERIALIZATION": "1"}
if not ON_GPU:
    from tests.servers import vllm_on_cpu  # noqa: F401

import vllm  # noqa: E402

PROMPTS = [[3, 14, 15, 92, 65, 35], [89, 79], [32]]
SMALL = {"max_model_len": 64, "max_num_seqs": 4, "max_num_batched_tokens": 64, "kv_cache_memory_bytes": 1 << 24}
SMALL["gpu_memory_utilization"] = 0.05
TWO_RANKS = {"tensor_parallel_size": 2, "distributed_executor_backend": "mp"}
if ON_GPU:
    os.environ |= {"VLLM_WORKER_MULTIPROC_METHOD": "spawn", "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1"}
    # Gloo cannot be captured.
    TWO_RANKS |= {
        "worker_cls": "tests.servers.vllm_on_one_gpu.Worker",
        "compilation_config": {"cudagraph_mode": "NONE"},
    }


def options(backend):
    """`backend` compiles the pieces of the traced model. With None nothing is traced."""
    if ON_GPU:
        return {"compilation_config": {"cudagraph_capture_sizes": [4, 16]}} if backend else {"enforce_eager": True}
    compilation = {"custom_ops": ["none"]}
    if backend:
        compilation |= {"mode": 3, "backend": backend, "compile_sizes": [], "ir_enable_torch_wrap": True}
        compilation["pass_config"] = {"fuse_norm_quant": False, "fuse_act_quant": False}
    on_cpu = {"worker_cls": "tests.servers.vllm_on_cpu.Worker", "kernel_config": {"enable_jit_warmup": False}}
    return {**on_cpu, "compilation_config": compilation, "enforce_eager": not backend}


@contextmanager
def engine(folder, backend=None, **others):
    """Its `table` is what the plug-in has logged."""
    torch.compiler.reset()
    with patch.object(logging.getLogger("vllm.warpsmith"), "info") as log:
        llm = vllm.LLM(str(folder), skip_tokenizer_init=True, **SMALL | options(backend) | others)
    llm.table = "\n".join(call.args[-1] for call in log.call_args_list)
    try:
        yield llm
    finally:
        llm.llm_engine.engine_core.shutdown()
        # An engine that is collected later would take the next one's process groups with it.
        vars(llm).clear()
        gc.collect()


def largest_error(llm, reference):
    """In the log-probabilities of the likeliest tokens, after each prompt and in two decode steps."""
    sampling = vllm.SamplingParams(temperature=0, max_tokens=3, logprobs=20, detokenize=False)
    outputs = llm.generate([{"prompt_token_ids": prompt} for prompt in PROMPTS], sampling, use_tqdm=False)
    errors = []
    for prompt, answer in zip(PROMPTS, (output.outputs[0] for output in outputs), strict=True):
        logits = reference(torch.tensor([prompt + list(answer.token_ids)])).logits[0, len(prompt) - 1 : -1]
        for want, got in zip(logits.log_softmax(-1), answer.logprobs, strict=True):
            errors += [abs(each.logprob - want[token].item()) for token, each in got.items()]
    return torch.tensor(errors).max().item()


def count_launches(_worker=None):
    """From now on, by the kernels' ops and in this process. The result fills as they come."""
    for name, kernel in kernels.items():
        kernels[name] = kernel if isinstance(kernel, Counted) else Counted(kernel)
    Group.launch = _counted_collective
    Counted.launches.clear()


def _counted_collective(group, kernel, launch=Group.launch, **arguments):
    Counted.launches[kernel.spec["op"]] += 1
    launch(group, kernel, **arguments)


def launches(_worker=None):
    return dict(Counted.launches)


class Counted:
    launches = Counter()  # noqa: RUF012

    def __init__(self, kernel):
        self._kernel = kernel

    def __getattr__(self, name):
        return getattr(self._kernel, name)

    def __call__(self, **arguments):
        spec = self._kernel.spec
        extras = [
            key
            for key in ("gate", "quantize", "masked", "quantized")
            if spec.get(key) or key in spec.get("epilogue", ())
        ]
        Counted.launches["+".join([spec["op"], *extras])] += 1
        self._kernel(**arguments)
