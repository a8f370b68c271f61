"""A quick run of the generators. fuzz.py makes a long one."""

import re
import subprocess
import sys
from random import Random

import numpy as np
import pytest

from tests.cli.tool import COMPILER, ROOT, warpsmith
from tests.generated.fuzz import GENERATORS, Trial
from tests.generated.mixed import mixed
from tests.generated.program import WIDTHS, Program
from tests.kernels.arrays import DTYPES, assert_same_bits, blank, normal, place

OFTEN_REFUSED = ("wild",)


def each_turn(wanted):
    seeds = [seed for seed, generator in enumerate(GENERATORS) if wanted(generator)]
    return pytest.mark.parametrize("seed", seeds, ids=lambda seed: Trial(seed).name)


def says_nothing(outcome):
    """The kernel has no plan, or its inputs leave an output wholly open."""
    return outcome.verdict == "refused" or (outcome.verdict == "partial" and "\nunsure" in outcome.output)


@each_turn(lambda generator: generator not in OFTEN_REFUSED)
def test_agrees_with_the_interpreter(seed, tmp_path):
    for turn in range(8):
        trial = Trial(seed + turn * len(GENERATORS))
        if not says_nothing(outcome := trial.run(tmp_path)):
            break
    assert outcome.verdict == "agrees", f"{trial.name}: {outcome.output}"


@each_turn(lambda generator: generator in OFTEN_REFUSED)
def test_is_refused_in_its_own_terms_or_agrees(seed, tmp_path):
    outcome = Trial(seed).run(tmp_path)
    assert outcome.verdict == "agrees" or says_nothing(outcome), outcome.output


@pytest.mark.parametrize("seed", range(20))
def test_a_mixed_program_is_valid_ir(seed, tmp_path):
    (tmp_path / "k.mlir").write_text(mixed(Random(seed), "sm_80").text("k"))
    warpsmith("compile", tmp_path / "k.mlir", "--arch", "sm_80", "--emit", "fuse")


def test_a_recording_replays_and_shows_a_fault(tmp_path):
    trials = [Trial(GENERATORS.index("quantize") + turn * len(GENERATORS)) for turn in range(3)]
    assert [trial.run(tmp_path, record=True).verdict for trial in trials] == ["agrees"] * 3

    def replay():
        flags = ("--device", "sim", "--runner", COMPILER.with_name("warpsmith-run"), "--jobs", "1")
        command = (sys.executable, "-m", "tests.generated.replay", tmp_path, *flags)
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1].split()[1:4]

    assert replay() == (0, ["3", "0", "0"])
    cases = tmp_path / trials[0].name
    (cases / "0.expected.safetensors").write_bytes((cases / "3.expected.safetensors").read_bytes())
    assert replay() == (1, ["2", "0", "1"])


@pytest.mark.parametrize("seed", range(10))
def test_strides_and_alignment_change_no_bit(device, seed, tmp_path):
    random = Random(seed)
    program = Program(random, random.choice((("T",), ("T", "H"))))
    program.restart(program.input((random.choice(WIDTHS),)))
    program.steps(1, 9)
    program.results = program.outputs()
    (tmp_path / "k.mlir").write_text(re.sub(r', storage = "\w+"', "", program.text("k")))
    kernel = device.compile_mlir(tmp_path / "k.mlir", "k")
    rows = random.choice((1, 5, 19))
    compact, strided = {}, {}
    for argument in kernel.raw.arguments:
        if argument.role == "scalar":
            compact[argument.name] = strided[argument.name] = 3
            continue
        shape = tuple({"T": rows, "H": 3}.get(size, size) for size in argument.shape)
        dtype = argument.dtype if argument.dtype in DTYPES.keys() - {"e2m1", "e3m2", "e2m3"} else "u8"
        layout = {"pad": random.randint(0, 5), "shift": random.randint(0, 3)}
        if argument.role == "input":
            compact[argument.name] = place(np.abs(normal(seed, shape, "f32", 9)), dtype)
            strided[argument.name] = place(compact[argument.name], **layout)
        else:
            compact[argument.name], strided[argument.name] = blank(shape, dtype), blank(shape, dtype, **layout)
    kernel(**compact, variant=kernel.variants[-1])
    kernel(**strided, variant=kernel.variants[-1])
    for name in (argument.name for argument in kernel.raw.arguments if argument.role == "output"):
        assert_same_bits(strided[name], compact[name])


def test_verify_expects_nothing_of_rows_in_no_group(tmp_path):
    """Even where the epilogue's result does not depend on the product."""
    (tmp_path / "k.mlir").write_text("""
fuse.kernel @k(%a: tensor<2x?x128xf8E4M3FN>, %sa: tensor<2x?x1xf32>,
    %b: tensor<2x64x128xf8E4M3FN>, %sb: tensor<2x1x1xf32>, %counts: tensor<2xi32> {sample = {low = 0, high = 1}},
    %picks: tensor<2x?x1xi32> {sample = {low = -2, high = -1}}) -> (out: tensor<2x?x1xf32>) {
  %x, %groups = fuse.scaled_matmul masked %a * %sa block 128, %b * %sb block [128, 128] by %counts : tensor<2xi32>
      : tensor<2x?x128xf8E4M3FN>, tensor<2x?x1xf32>, tensor<2x64x128xf8E4M3FN>, tensor<2x1x1xf32> -> tensor<2x?x64xf32>
  %zeros = fuse.take %x[%picks] : tensor<2x?x64xf32> -> tensor<2x?x1xf32>
  %ones = math.exp2 %zeros : tensor<2x?x1xf32>
  fuse.return %ones : tensor<2x?x1xf32>
}""")
    warpsmith("compile", tmp_path / "k.mlir", "--arch", "sm_90a", "--no-cubin", "-o", tmp_path / "k.wsb")
    assert "FAILED" not in warpsmith("verify", tmp_path / "k.wsb", "--device", "sim").stdout
