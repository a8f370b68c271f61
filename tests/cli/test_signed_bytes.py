"""An i8 port is u8, unless it is marked `signed`."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from warpsmith import ArgumentError, load

from tests.cli.tool import compile_to, warpsmith

SOURCE = """fuse.kernel @k(%x: tensor<?x4xi8> {signed}) -> (half: tensor<?x4xi8> {signed}, bytes: tensor<?x4xi8>) {
  %one = arith.constant 1 : i8
  %ones = fuse.broadcast %one : i8 -> tensor<?x4xi8>
  %half = arith.shrsi %x, %ones : tensor<?x4xi8>
  fuse.return %half, %half : tensor<?x4xi8>, tensor<?x4xi8>
}"""
X = np.int8([[-128, -8, 6, 127]])
EXPECTED = {"half": np.int8([[-64, -4, 3, 63]]), "bytes": np.uint8([[192, 252, 3, 63]])}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    (folder / "k.mlir").write_text(SOURCE)
    return compile_to(folder / "k.wsb", folder / "k.mlir", "--no-cubin")


def assert_expected(outputs):
    for name, expected in EXPECTED.items():
        np.testing.assert_array_equal(np.asarray(outputs[name]), expected, strict=True)


def test_arrays(bundle):
    kernel = load(bundle)["k"]
    assert [argument.dtype for argument in kernel.arguments] == ["i8", "i8", "u8"]
    assert_expected(kernel.run(x=X))
    with pytest.raises(ArgumentError, match="x has type u8, expected i8"):
        kernel.run(x=X.view("u1"))


def test_torch_tensors(bundle):
    assert_expected(load(bundle)["k"].run(x=pytest.importorskip("torch").from_numpy(X)))


def test_files(bundle, tmp_path):
    save_file({"x": X}, tmp_path / "in")
    warpsmith("run", bundle, "k", "--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    assert_expected(load_file(tmp_path / "out"))


def test_verify_draws_negative_bytes(bundle, tmp_path):
    warpsmith("verify", bundle, "--save", tmp_path)
    warpsmith("check", bundle, tmp_path, "--device", "sim", "--strict")
    inputs, expected = (load_file(tmp_path / f"4.{side}.safetensors") for side in ("inputs", "expected"))
    assert inputs["x"].min() < -100
    np.testing.assert_array_equal(expected["half"], inputs["x"] // 2, strict=True)


def test_only_bytes_are_signed(tmp_path):
    (tmp_path / "k.mlir").write_text(SOURCE.replace("i8", "i32"))
    assert (
        "is not i8" in warpsmith("compile", tmp_path / "k.mlir", "--arch", "sm_90a", "--emit", "fuse", status=1).stderr
    )
