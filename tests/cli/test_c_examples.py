"""The programs of runtime/examples, on the simulator."""

import subprocess

import numpy as np

from tests.cli.tool import ROOT, ROUTER, compile_to, write_spec


def output_of(name, spec, folder):
    bundle = compile_to(folder / "k.wsb", spec, "--no-cubin")
    return subprocess.run(
        [ROOT / "build/examples" / name, bundle], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_route(tmp_path):
    first, second = np.exp([2, 1]) / (np.exp([2, 1]).sum() + 6)
    printed = output_of("route", write_spec(tmp_path, ROUTER | {"name": "route"}), tmp_path)
    assert printed == f"expert 3, weight {first:.4f}\nexpert 6, weight {second:.4f}\n"


def test_moe_layer(tmp_path):
    printed = output_of("moe_layer", ROOT / "runtime/examples/moe_layer.json", tmp_path)
    weights = np.exp([3, 2]) / np.exp([3, 2]).sum()
    activation = 2 / (1 + np.exp(-2)) * 2
    # Each expert's result is rounded to bf16, and so is their sum.
    np.testing.assert_allclose(np.float64(printed.split()), [weights @ [4, 3] * activation] * 128, rtol=2**-7)
