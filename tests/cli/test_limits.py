"""Input past a limit is refused quickly, and below it the cost grows in proportion. See docs/limits.md."""

import json
import struct
import subprocess
from dataclasses import dataclass

import pytest

from tests.cli.configs import FP8, GROUPED
from tests.cli.tool import COMPILER, EXAMPLES, ROUTER, warpsmith, write_spec

MIB = 1 << 20


@dataclass
class Cost:
    status: int
    message: str
    cpu_seconds: float
    peak_bytes: int


def cost_of(*arguments):
    """Through GNU time, since a child of this process would inherit its peak memory."""
    done = subprocess.run(["time", "-f", "%U %S %M", COMPILER, "compile", *arguments], capture_output=True, text=True)
    user, system, peak_kib = done.stderr.split()[-3:]
    return Cost(done.returncode, done.stderr, float(user) + float(system), int(peak_kib) * 1024)


def identity(name="k", shape="?x4", inputs=1, ops=0):
    tensor = f"tensor<{shape}xf32>"
    ports = ", ".join(f"%x{i}: {tensor}" for i in range(inputs))
    body = "".join(f"%x{i + inputs} = arith.addf %x{i}, %x{i} : {tensor}\n" for i in range(ops))
    return f"fuse.kernel @{name}({ports}) -> (y: {tensor}) {{\n{body}fuse.return %x{ops} : {tensor} }}\n"


def config(**changes):
    return json.dumps(json.loads((EXAMPLES / "tiny_moe.json").read_text()) | changes)


PAST_A_LIMIT = {
    ("spec.json", "16 MiB"): lambda: " " * 17 * MIB,
    ("spec.json", "64 levels"): lambda: "[" * MIB,
    ("spec.json", "250000 values"): lambda: "{" + "".join(f'"{i:050}":0,' for i in range(250_001)),
    ("spec.json", "1 MiB"): lambda: json.dumps({"kernels": [ROUTER | {"op": "x" * 15 * MIB}]}),
    ("spec.json", "limit of 4096"): lambda: json.dumps({"kernels": [ROUTER] * 4097}),
    ("spec.json", "limit of 256"): lambda: json.dumps({"kernels": [ROUTER | {"name": "x" * 1000}]}),
    ("spec.json", "maximum of 1024"): lambda: json.dumps({"kernels": [ROUTER | {"experts": 10**18}]}),
    ("config.json", "limit of 1024"): lambda: config(num_hidden_layers=1025),
    ("config.json", "1 to 16777216"): lambda: config(hidden_size=2**24 + 1),
    ("k.mlir", "1:15728705: nested deeper"): lambda: " " * 15 * MIB + "[" * 100,
    ("k.mlir", "64 levels"): lambda: "#a = affine_map<(d) -> (" + "- " * MIB,
    ("k.mlir", "4096 kernels"): lambda: "".join(identity(f"k{i}") for i in range(150_000)),
    ("k.mlir", "4098:8: this kernel holds more than the limit of 4096 ops"): lambda: identity(ops=200_000),
    ("k.mlir", "4096 bytes"): lambda: identity(shape="1x" * MIB + "4"),
    ("k.mlir", "1 MiB"): lambda: identity('"' + "x" * 15 * MIB + '"'),
    ("k.mlir", "1 to 6 dimensions"): lambda: identity(shape="2x2x2x2x2x2x2"),
    ("k.mlir", "2^48 elements"): lambda: identity(shape="16777216x16777216x2"),
    ("k.mlir", "1:1: the runtime would refuse this kernel: 65 arguments"): lambda: identity(inputs=64),
}


@pytest.mark.parametrize(("file", "limit"), PAST_A_LIMIT)
def test_past_a_limit(tmp_path, file, limit):
    (tmp_path / file).write_text(PAST_A_LIMIT[file, limit]())
    flags = ["--model"] if file == "config.json" else []
    cost = cost_of(*flags, tmp_path / file, "--arch", "sm_90a", "--no-cubin", "-o", tmp_path / "k.wsb")
    assert cost.status == 1
    assert limit in cost.message
    assert cost.cpu_seconds < 1
    assert cost.peak_bytes < 200e6
    assert not (tmp_path / "k.wsb").exists()


def each_module_its_own(count):
    return {f"module{i}": {"quant_algo": "FP8", "group_size": i} for i in range(count)}


LARGE_MODELS = {
    "limit of 4096": lambda: GROUPED | {"num_experts": 2**24, "quantization_config": FP8 | {"ignore": ["experts.0"]}},
    "Covered": lambda: (
        GROUPED
        | {"quantization_config": {"quant_algo": "MIXED_PRECISION", "quantized_layers": each_module_its_own(40_000)}}
    ),
    "FP8": lambda: {"text_config": GROUPED | {"num_hidden_layers": 64, "id2label": list(range(100_000))}},
}


@pytest.mark.parametrize("said", LARGE_MODELS)
def test_a_large_config_is_planned_in_seconds(tmp_path, said):
    (tmp_path / "config.json").write_text(json.dumps(LARGE_MODELS[said]()))
    cost = cost_of("--model", tmp_path, "--arch", "sm_90a", "--plan")
    assert cost.status == 0
    assert said in cost.message
    assert cost.cpu_seconds < 5


def test_a_header_of_many_tensors_takes_little_memory(tmp_path):
    header = json.dumps({f"model.other.{i}": {"dtype": "U8", "shape": [1, 1]} for i in range(200_000)}).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    (tmp_path / "config.json").write_text(config())
    cost = cost_of("--model", tmp_path, "--arch", "sm_90a", "--plan")
    assert cost.status == 0
    assert cost.peak_bytes < 200e6


def test_the_longest_chain_of_ops_compiles(tmp_path):
    (tmp_path / "k.mlir").write_text(identity(ops=4096))
    assert "llvm.func" in warpsmith("compile", tmp_path / "k.mlir", "--arch", "sm_90a", "--emit", "llvm").stdout


def test_ten_times_the_kernels_cost_at_most_about_ten_times(tmp_path):
    def compile_routers(count):
        entries = [ROUTER | {"name": f"k{i}", "renormalize": True, "renormalize_eps": i + 1} for i in range(count)]
        return cost_of(
            write_spec(tmp_path, *entries), "--arch", "sm_90a", "--no-cubin", "--jobs", "1", "-o", tmp_path / "k.wsb"
        )

    few, many = compile_routers(3), compile_routers(30)
    assert few.status == many.status == 0
    assert many.cpu_seconds < 20 * few.cpu_seconds
    assert many.peak_bytes < 2 * few.peak_bytes
