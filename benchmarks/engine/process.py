"""One vLLM engine, which has this process to itself. Times are in microseconds."""

from __future__ import annotations

import os
import random
import time
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

CONTEXT, STEPS, PREFILL = 128, 24, (8, 1024)
_SETTLING_STEPS = 6
_ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
}
_engines: list[Any] = []
_requests = count()


def start(model: Path, batches: tuple[int, ...], environment: dict[str, str]) -> dict[str, float]:
    began = time.perf_counter()
    os.environ |= _ENVIRONMENT | environment
    import vllm

    import benchmarks.engine.seeded  # noqa: F401

    llm = vllm.LLM(
        str(model),
        load_format="seeded",
        skip_tokenizer_init=True,
        distributed_executor_backend="uni",
        max_model_len=2 * PREFILL[1],
        max_num_seqs=max(batches),
        max_num_batched_tokens=max(batches) * CONTEXT,
        enable_prefix_caching=False,
        kv_cache_memory_bytes=7 << 30,
        # vLLM refuses to start unless this share is free, and the other engine may have loaded first.
        gpu_memory_utilization=0.3,
        compilation_config={"cudagraph_capture_sizes": list(batches)},
    )
    _engines.append(llm)
    weights = llm.collective_rpc(lambda worker: worker.model_runner.model_memory_usage)[0]
    return {"us": (time.perf_counter() - began) * 1e6, "weight_bytes": weights}


def _prompts(batch: int, length: int) -> list[dict[str, list[int]]]:
    draw = random.Random(batch)
    return [{"prompt_token_ids": draw.choices(range(100_000), k=length)} for _ in range(batch)]


def _greedy(tokens: int, **others: Any) -> Any:
    from vllm import SamplingParams

    return SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False, **others)


def decode_step(batch: int) -> float:
    """The median time between two steps' results, as the caller of the engine sees it."""
    from vllm.sampling_params import RequestOutputKind

    engine = _engines[0].llm_engine
    # A server builds each step's answers in another process, and not between two steps.
    sampling = _greedy(STEPS + 2 * _SETTLING_STEPS, output_kind=RequestOutputKind.FINAL_ONLY)
    for prompt in _prompts(batch, CONTEXT):
        engine.add_request(str(next(_requests)), prompt, sampling)
    ends = []
    while engine.has_unfinished_requests():
        engine.step()
        ends.append(time.perf_counter())
    steady = ends[_SETTLING_STEPS:-_SETTLING_STEPS]
    # The engine runs a step ahead, so single steps may alternate between long and short.
    return median((later - earlier) / 2 for earlier, later in zip(steady, steady[2:], strict=False)) * 1e6


def prefill() -> float:
    began = time.perf_counter()
    _engines[0].generate(_prompts(*PREFILL), _greedy(1), use_tqdm=False)
    return (time.perf_counter() - began) * 1e6


def log_probabilities(batch: int) -> dict[tuple[int, ...], float]:
    """Of the likeliest tokens in two decode steps, by prompt, step and token. The tokens fed back are given."""
    choices = [_greedy(3, logprobs=20, allowed_token_ids=[index]) for index in range(batch)]
    outputs = _engines[0].generate(_prompts(batch, CONTEXT), choices, use_tqdm=False)
    return {
        (index, step, token): each.logprob
        for index, output in enumerate(outputs)
        for step, likeliest in enumerate(output.outputs[0].logprobs)
        for token, each in likeliest.items()
        if step
    }
