"""Input past a limit is refused quickly, and below it the cost grows in proportion. See docs/limits.md."""

import json
import os
import subprocess
from dataclasses import dataclass

import pytest

from tests.cli.tool import COMPILER, ROUTER, write_spec

MIB = 1 << 20


@dataclass
class Cost:
    status: int
    message: str
    cpu_seconds: float
    peak_bytes: int


def cost_of(*arguments):
    with subprocess.Popen(
        [COMPILER, "compile", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return Cost(os.waitstatus_to_exitcode(status), message, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


PAST_A_LIMIT = {
    "16 MiB": lambda: " " * 17 * MIB,
    "64 levels": lambda: "[" * MIB,
    "250000 values": lambda: "[" + "0," * 4 * MIB,
    "limit of 4096": lambda: json.dumps({"kernels": [ROUTER] * 4097}),
    "limit of 256": lambda: json.dumps({"kernels": [ROUTER | {"name": "x" * 1000}]}),
    "maximum of 1024": lambda: json.dumps({"kernels": [ROUTER | {"experts": 10**18}]}),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit(tmp_path, limit):
    (tmp_path / "spec.json").write_text(PAST_A_LIMIT[limit]())
    cost = cost_of(tmp_path / "spec.json", "--emit", "fuse")
    assert cost.status == 1
    assert limit in cost.message
    assert cost.cpu_seconds < 1
    assert cost.peak_bytes < 200 * MIB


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
