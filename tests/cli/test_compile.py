import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from tests.cli.tool import COMPILER, EXAMPLES, ROUTER, compile_to, warpsmith, write_spec
from tests.kernels.format_oracle import BF16, FP8_ROWS, MXFP4, NVFP4
from tests.kernels.gemm_oracle import MX

needs_ptxas = pytest.mark.skipif(
    not (shutil.which("ptxas") or Path("/usr/local/cuda/bin/ptxas").exists()), reason="needs ptxas"
)


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, ROUTER)


def extracted(bundle):
    warpsmith("extract", bundle, "-o", bundle.with_suffix(""))
    return sorted(bundle.with_suffix("").iterdir())


def fake_ptxas(folder, script):
    path = folder / "ptxas"
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "release 12.4, V12.4" && exit\n{script}\n')
    path.chmod(0o755)
    return {"WARPSMITH_PTXAS": str(path)}


@pytest.mark.parametrize("command", ["compile", "inspect", "extract", "run", "verify", "check", "tune", "schema"])
def test_every_command_has_help(command):
    assert f"warpsmith {command}" in warpsmith(command, "--help").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o out.wsb", "--arch is needed"),
        ("--arch sm_90a", "-o is needed"),
        ("--arch sm_90 -o out.wsb", "did you mean sm_90a?"),
        ("--arch gfx942 -o out.wsb", "expected sm_80, "),
        ("--arch sm_90a --emit sass", "expected fuse, tile, llvm or ptx"),
        ("--arch sm_90a -o out.wsb --tp 2", "--tp needs --model"),
        ("--arch sm_90a -o out.wsb --jobs 0", "--jobs: expected a whole number"),
        ("--arch sm_90a -o spec.json", "would overwrite the input"),
    ],
)
def test_wrong_usage(spec, flags, message):
    assert message in warpsmith("compile", spec, *flags.split(), status=2, cwd=spec.parent).stderr


def test_a_wrong_spec_is_located_and_leaves_the_output_alone(tmp_path):
    spec = write_spec(tmp_path, ROUTER, ROUTER | {"name": "b", "top_k": 9})
    output = tmp_path / "out.wsb"
    output.write_bytes(b"precious")
    done = warpsmith("compile", spec, "--arch", "sm_90a", "-o", output, status=1)
    assert done.stderr.startswith(f"{spec}:14:16: kernels[1].top_k: 9 is more than ")
    assert output.read_bytes() == b"precious"
    assert sorted(tmp_path.iterdir()) == [output, spec]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file holds no fuse.kernel"),
        ("%0 = arith.constant 1 : i32", ":1:6: expected a fuse.kernel"),
        ("\n  fuse.kernel @k(%x: tensor<?x4xf32>) -> (y: tensor<?x4xf32>) {\n fuse.return %z", ":3:"),
        ("#a = " + "[" * 100_000, ":1:70: nested deeper than the limit of 64 levels"),
    ],
    ids=["empty", "no_kernel", "cut_short", "deep"],
)
def test_wrong_ir_is_located(tmp_path, text, message):
    source = tmp_path / "k.mlir"
    source.write_text(text)
    assert warpsmith("compile", source, "--emit", "fuse", status=1).stderr.startswith(f"{source}{message}")


def test_a_misspelt_attribute_is_named():
    rows = "tensor<?x4xf32>"
    kernel = f"fuse.kernel @k(%x: {rows}) -> (y: {rows}) attributes {{batch_invariant}} {{ fuse.return %x : {rows} }}"
    assert warpsmith("compile", "-", "--emit", "fuse", input=kernel).stderr == ""
    warning = warpsmith("compile", "-", "--emit", "fuse", input=kernel.replace("invariant", "invarient")).stderr
    assert warning.endswith('warning: the attribute "batch_invarient" is ignored; did you mean "batch_invariant"?\n')


@pytest.mark.parametrize(
    ("path", "message"), [("absent.json", "No such file"), (".", "Is a directory"), ("/dev/zero", "16 MiB")]
)
def test_an_unreadable_source_is_named(path, message):
    assert re.match(f"{path}: .*{message}", warpsmith("compile", path, "--emit", "fuse", status=1).stderr)


def test_a_full_disk_leaves_no_partial_bundle(spec):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    output = spec.with_name("out.wsb")
    output.write_bytes(b"precious")
    warpsmith("compile", spec, "--arch", "sm_90a", "--no-cubin", "-o", output, status=1, preexec_fn=fill_disk)
    assert output.read_bytes() == b"precious"
    assert sorted(spec.parent.iterdir()) == [output, spec]


def test_a_killed_compile_leaves_the_output_alone(spec):
    output = spec.with_name("out.wsb")
    output.write_bytes(b"precious")
    env = fake_ptxas(spec.parent, "kill -KILL $PPID") | {"TMPDIR": str(spec.parent)}
    warpsmith("compile", spec, "--arch", "sm_90a", "-o", output, env=env, status=-signal.SIGKILL)
    assert output.read_bytes() == b"precious"


def test_the_same_meaning_gives_the_same_bytes(tmp_path):
    norm = {"name": "norm", "op": "add_rmsnorm", "hidden": 64, "dtype": "bf16"}
    plain = compile_to(tmp_path / "a.wsb", write_spec(tmp_path, ROUTER, norm), "--jobs", 1, arch="sm_80,sm_90a")

    folder = tmp_path / "мои файлы -x"
    folder.mkdir()
    other = dict(reversed(norm.items())) | {"hidden": 64.0, "dtype": "torch.bfloat16", "eps": None}
    text = "// saved on Windows\n" + json.dumps({"kernels": [ROUTER, other]}, indent="\t")[:-2] + ",\n}"
    (folder / "模型.json").write_text(text, encoding="utf-16", newline="\r\n")
    again = compile_to(
        folder / "b.wsb", folder / "模型.json", "--jobs", 3, arch="9.0a, sm80", env={"TMPDIR": str(folder)}
    )
    assert again.read_bytes() == plain.read_bytes()


def test_equal_code_is_stored_once(tmp_path):
    one = compile_to(tmp_path / "one.wsb", write_spec(tmp_path, ROUTER), "--no-cubin")
    two = compile_to(tmp_path / "two.wsb", write_spec(tmp_path, ROUTER, ROUTER | {"name": "twin"}), "--no-cubin")
    assert [path.name for path in extracted(two)] == [path.name for path in extracted(one)]
    warpsmith("verify", two, "--kernel", "twin", "--device", "sim")


def test_a_name_stays_text(tmp_path):
    names = ["../up", '-o x; $(touch y) "q"\n', "路由", "路徑", "entry_0", "shared"]
    entries = [ROUTER | {"name": name, "experts": 4 + index} for index, name in enumerate(names)]
    bundle = compile_to(tmp_path / "names.wsb", write_spec(tmp_path, *entries), cwd=tmp_path)
    assert [kernel["name"] for kernel in json.loads(warpsmith("inspect", bundle, "--json").stdout)["kernels"]] == names
    assert all(re.fullmatch(r"[\w.]+", path.name, re.ASCII) for path in extracted(bundle))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["names", "names.wsb", "spec.json"]
    warpsmith("verify", bundle, "--device", "sim")


@pytest.mark.parametrize(("level", "mark"), [("fuse", "fuse.kernel"), ("tile", "tile.kernel"), ("llvm", "llvm.func")])
def test_every_level_prints_and_parses(spec, level, mark):
    text = warpsmith("compile", spec, "--arch", "sm_90a", "--emit", level).stdout
    again = subprocess.run(
        [COMPILER.with_name("warpsmith-opt")], input=text, capture_output=True, text=True, check=True
    )
    assert mark in text
    assert again.stdout.strip() == text.strip()


def test_emitted_fuse_compiles_to_the_same_ptx(spec):
    ir = warpsmith("compile", spec, "--emit", "fuse").stdout
    flags = ("--arch", "sm_90a", "--emit", "ptx")
    assert warpsmith("compile", "-", *flags, input=ir).stdout == warpsmith("compile", spec, *flags).stdout


@needs_ptxas
@pytest.mark.parametrize("source", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_examples_assemble_without_spills(tmp_path, source):
    bundle = compile_to(tmp_path / "k.wsb", source, "--strict")
    assert {path.suffix for path in extracted(bundle)} == {".ptx", ".cubin"}


@needs_ptxas
def test_a_bias_beside_the_widest_tiles_spills_nothing(tmp_path):
    operands = {"a": BF16, "b": BF16}
    entry = {"name": "k", "op": "gemm", "n": 2880, "k": 4096, "epilogue": {"bias": True}} | operands
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, entry), "--strict")
    assert "128x256x64" in warpsmith("inspect", bundle).stdout


@needs_ptxas
@pytest.mark.parametrize(("a", "b"), [(BF16, NVFP4), (FP8_ROWS, MXFP4)], ids=["three_warpgroups", "fallback"])
def test_accumulating_onto_4_bit_products_spills_nothing(tmp_path, a, b):
    entry = {"name": "k", "op": "gemm", "n": 4096, "k": 4096, "a": a, "b": b, "epilogue": {"accumulate": True}}
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, entry), "--strict")
    assert "192x" in warpsmith("inspect", bundle).stdout


@needs_ptxas
@pytest.mark.parametrize(("a", "b"), [(BF16, BF16), (BF16, NVFP4), (MX["a"], MX["b"])], ids=["bf16", "nvfp4", "mxfp8"])
def test_wgmma_is_not_serialised_when_k_is_one_stage(tmp_path, a, b):
    layer = {"op": "moe_layer", "hidden": 128, "intermediate": 128, "routed": {"experts": 4, "top_k": 1}}
    bundle = compile_to(tmp_path / "k.wsb", write_spec(tmp_path, {"name": "k", "a": a, "b": b} | layer), "--strict")
    assert "x128_" in warpsmith("inspect", bundle).stdout


def test_without_ptxas_the_bundle_holds_ptx(spec):
    arguments = ("compile", spec, "--arch", "sm_90a", "-o", spec.with_name("k.wsb"))
    assert "ptxas was not found" in warpsmith(*arguments, env={"WARPSMITH_PTXAS": "none"}).stderr
    assert {path.suffix for path in extracted(spec.with_name("k.wsb"))} == {".ptx"}
    assert "--strict needs ptxas" in warpsmith(*arguments, "--strict", env={"WARPSMITH_PTXAS": "none"}, status=1).stderr
    assert "not a working ptxas" in warpsmith(*arguments, env={"WARPSMITH_PTXAS": "/absent"}, status=1).stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('echo "8 bytes stack frame, 8 bytes spill stores"; echo cubin > "$6"', "spills 8 bytes"),
        ('echo "fatal : Unsupported .version 8.0"; exit 1', "has PTX but no cubin"),
    ],
    ids=["spills", "too_old"],
)
def test_a_concern_warns_or_fails_under_strict(spec, script, message):
    arguments = ("compile", spec, "--arch", "sm_90a", "-o", spec.with_name("k.wsb"))
    env = fake_ptxas(spec.parent, script)
    assert re.match(f"{spec}:3:5: warning: kernels.0.: the variant .* {message}", warpsmith(*arguments, env=env).stderr)
    assert message in warpsmith(*arguments, "--strict", env=env, status=1).stderr


def test_progress_shows_only_on_a_terminal(spec):
    arguments = ["compile", spec, "--arch", "sm_90a", "--no-cubin", "-o", spec.with_name("k.wsb")]
    assert warpsmith(*arguments).stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run([COMPILER, *arguments], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while b"lowering kernels: 1 of 1" not in shown:
        shown += os.read(reader, 4096)
    os.close(reader)
    assert b"\n" not in shown


def test_the_schema_agrees_with_the_parser():
    validator = jsonschema.Draft202012Validator(json.loads(warpsmith("schema").stdout))
    validator.check_schema(validator.schema)
    validator.validate(json.loads((EXAMPLES / "demo.json").read_text()))
    for change in (
        {},
        {"_note": 1},
        {"experts": 0},
        {"op": "sort"},
        {"topk": 1},
        {"schedule": {"x": 1}},
        {"scale": "2"},
    ):
        spec = {"kernels": [ROUTER | change]}
        done = warpsmith("compile", "-", "--emit", "fuse", input=json.dumps(spec), status=None)
        assert validator.is_valid(spec) == (done.returncode == 0), change
