"""What one start of vLLM leaves to the next. Each is a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from tests.servers import tiny_models
from tests.servers.engines import ON_GPU

START = """
import json, sys
from tests.servers import engines, tiny_models
from vllm.compilation.counter import compilation_counter
with engines.engine(sys.argv[1], sys.argv[2]) as llm:
    engines.count_launches()
    error = engines.largest_error(llm, tiny_models.random_model(sys.argv[3]))
    print("\\n" + json.dumps([error, engines.launches(), llm.table, compilation_counter.num_graphs_seen]))
"""


def start(folder, backend, family, **environment):
    command = [sys.executable, "-c", START, folder, backend, family]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    error, *rest = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("[0.")))
    assert error < 0.05
    return rest


@pytest.mark.skipif(ON_GPU, reason="launches in a CUDA graph cannot be counted")
def test_vllms_compile_cache_tells_stock_from_ours(tmp_path):
    tiny_models.write(tmp_path, "qwen3", "bf16")
    for is_on, is_cached in ("0", False), ("1", False), ("0", True), ("1", True):
        launches, _, compiled = start(tmp_path, "inductor", "qwen3", WARPSMITH_ENABLE=is_on)
        assert (launches.get("rope_and_cache", 0), launches.get("scaled_gemm+gate", 0)) == (6 * int(is_on),) * 2
        assert (compiled == 0) == is_cached


def test_a_filled_cache_needs_no_compiler(tmp_path):
    tiny_models.write(tmp_path, "gpt_oss", "bf16")
    fill = ["fill", "--arch", "sm_90a", "--vllm", tmp_path, "--skip-tokenizer-init", "--port", "8000"]
    subprocess.run([sys.executable, "-m", "warpsmith_plugins.command", *fill], check=True)
    _, table, _ = start(tmp_path, "eager", "gpt_oss", WARPSMITH_STRICT="1", WARPSMITH="/nowhere")
    assert "kernels 7 from the cache;" in table
    assert " vllm " not in table
