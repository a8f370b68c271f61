"""Reductions, scans, top-k and cutoffs along rows that no warp, or no block, holds."""

import numpy as np
import pytest

from tests.kernels import selection_oracle as oracle
from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.harness import case_id


def compiled(device, folder, text, arch="sm_90a"):
    (folder / "k.mlir").write_text(text)
    return device.compile_mlir(folder / "k.mlir", "k", arch)


def line_type(rows, width, element):
    """With the names of its dynamic sizes."""
    names = ['"T"'] * (rows == "?") + ['"N"'] * (width == "?")
    return f"tensor<{rows}x{width}x{element}>", f"{{dims = [{', '.join(names)}]}}"


def awkward_keys(width, dtype):
    """Rows of distinct keys, of a few values and specials that all tie, and of keys that rise."""
    random = np.random.default_rng(width)
    tied = random.choice([np.nan, -np.inf, -1.0, -0.0, 0.0, np.inf], width, p=[0.3, 0.3, 0.3, 0.049, 0.05, 0.001])
    return place([random.standard_normal(width), tied, np.linspace(-9, 9, width)], dtype)


def log_softmax_text(rows, width):
    x, names = line_type(rows, width, "f32")
    row, one, one_id = f"tensor<{rows}xf32>", f"tensor<{rows}x1xf32>", f"tensor<{rows}x1xi32>"
    return f"""
    fuse.kernel @k(%x: {x} {names}, %ids: {one_id}) -> (out: {x} {names}, picked: {one}, best: {one_id}) {{
      %peak = fuse.reduce max %x dim 1 : {x} -> {row}
      %peaks = fuse.broadcast %peak dims [0] : {row} -> {x}
      %shifted = arith.subf %x, %peaks : {x}
      %odds = math.exp %shifted : {x}
      %sum = fuse.reduce add %odds dim 1 : {x} -> {row}
      %log = math.log %sum : {row}
      %logs = fuse.broadcast %log dims [0] : {row} -> {x}
      %out = arith.subf %shifted, %logs : {x}
      %picked = fuse.take %out[%ids] : {x} -> {one}
      %top, %best = fuse.topk %x : {x} -> {one}
      fuse.return %out, %picked, %best : {x}, {one}, {one_id}
    }}"""


@pytest.mark.parametrize(
    ("rows", "width", "lengths"), [("?", 70001, [70001]), (2, 66000, [66000]), ("?", "?", [5, 33000])]
)
def test_log_softmax_with_a_gather_and_an_argmax(device, tmp_path, rows, width, lengths):
    kernel = compiled(device, tmp_path, log_softmax_text(rows, width))
    for length in lengths:
        x, ids = normal(0, (2, length), "f32", 4), place([[length - 1], [3]], "i32")
        x[0, : length // 2] = -np.inf
        x[1, [2, length - 2]] = 30
        out, picked, best = blank(x.shape, "f32"), blank((2, 1), "f32"), blank((2, 1), "i32")
        kernel(x=x, ids=ids, out=out, picked=picked, best=best)
        want = x - np.logaddexp.reduce(x.astype(np.float64), axis=1, keepdims=True)
        np.testing.assert_allclose(out, want, rtol=1e-6, atol=1e-5)
        assert_same_bits(picked, np.take_along_axis(out, ids, 1))
        np.testing.assert_array_equal(best[:, 0], x.argmax(1))


@pytest.mark.parametrize("width", [151936, "?"])
def test_one_row_has_many_blocks_and_the_same_bits_in_any_batch(device, tmp_path, width):
    x, names = line_type("?", width, "f32")
    kernel = compiled(device, tmp_path, f"""
    fuse.kernel @k(%x: {x} {names}) -> (sum: tensor<?xf32>) attributes {{batch_invariant}} {{
      %sum = fuse.reduce add %x dim 1 : {x} -> tensor<?xf32>
      fuse.return %sum : tensor<?xf32>
    }}""")  # fmt: skip
    x, sums, alone = normal(0, (3, 151936), "f32"), blank((3,), "f32"), blank((1,), "f32")
    kernel(x=x, sum=sums)
    kernel(x=x[2:], sum=alone)
    np.testing.assert_allclose(sums, x.sum(1, np.float64), atol=1e-3)
    assert_same_bits(alone, sums[2:])
    assert kernel.raw.plan(x=x[2:], sum=alone).launches[0].grid[0] >= 64


def top_k_text(width, k, dtype="f32", order="", limits=False, where=False):
    keys, names = line_type("?", width, dtype)
    best, at = f"tensor<?x{k}x{dtype}>", f"tensor<?x{k}xi32>"
    flags, _ = line_type("?", width, "i8")
    mask = f"%mask = arith.trunci %flags : {flags} to {flags.replace('i8', 'i1')}"
    inputs = f", %flags: {flags} {names}" * where + ", %lengths: tensor<?xi32>, %counts: tensor<?xi32>" * limits
    operands = " where %mask" * where + " length %lengths count %counts" * limits
    return f"""
    fuse.kernel @k(%keys: {keys} {names}{inputs}) -> (values: {best}, indices: {at}) {{
      {mask * where}
      %values, %indices = fuse.topk {order} %keys{operands} : {keys} -> {best}
      fuse.return %values, %indices : {best}, {at}
    }}"""


def assert_top_k(kernel, case, width, **layout):
    k, dtype = case["k"], case.get("dtype", "f32")
    inputs = {"keys": place(awkward_keys(width, dtype), **layout)}
    if case.get("where"):
        inputs["flags"] = place(np.random.default_rng(0).random((3, width)) < [[0.5], [0.5], [k / 2 / width]], "u8")
    limits = [([width, width + 9, width - 3], [k + 1, k // 2, k]), ([k // 3, -4, width // 2], [k, k, 0])]
    for lengths, counts in limits if case.get("limits") else [([width] * 3, [k] * 3)]:
        if case.get("limits"):
            inputs |= {"lengths": place(lengths, "i32"), "counts": place(counts, "i32")}
        values, indices = blank((3, k), dtype), blank((3, k), "i32")
        kernel(**inputs, values=values, indices=indices)
        for row in range(3):
            eligible = inputs["flags"][row] == 1 if case.get("where") else None
            limited = {"length": lengths[row], "count": counts[row], "eligible": eligible}
            want = oracle.top_k(inputs["keys"][row], k, **limited, by_index="order" in case)
            np.testing.assert_array_equal(indices[row], want[1])
            assert_same_bits(values[row], want[0].astype(values.dtype))


@pytest.mark.parametrize(
    "case",
    [
        {"width": 100, "k": 100},
        {"width": 37, "k": 5, "order": "unordered", "limits": True, "dtype": "f16"},
        {"width": 2048, "k": 16},
        {"width": 9000, "k": 50, "where": True},
        {"width": 16384, "k": 2048, "order": "unordered"},
        {"width": 4999, "k": 4096, "where": True, "limits": True},
        {"width": 30000, "k": 300, "dtype": "bf16", "limits": True},
        {"width": 40003, "k": 200},
        {"width": 40000, "k": 20, "dtype": "bf16", "where": True},
        {"width": 70000, "k": 1500, "order": "unordered", "where": True, "limits": True},
    ],
    ids=case_id,
)
def test_top_k(device, tmp_path, case):
    assert_top_k(compiled(device, tmp_path, top_k_text(**case)), case, case["width"])


@pytest.mark.parametrize(
    "case", [{"k": 70, "limits": True}, {"k": 2048, "order": "unordered", "where": True}], ids=case_id
)
def test_top_k_of_a_dynamic_width(device, tmp_path, case):
    kernel = compiled(device, tmp_path, top_k_text("?", **case))
    for width, layout in ((9, {}), (17000, {}), (33000, {}), (33001, {"shift": 1})):
        assert_top_k(kernel, case, width, **layout)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [1 << 20, "?"])
def test_4096_of_a_million(device, tmp_path, width):
    case = {"k": 4096, "limits": True}
    assert_top_k(compiled(device, tmp_path, top_k_text(width, **case)), case, 1 << 20)


def test_a_selection_that_is_still_long_is_split_again(device, tmp_path):
    kernel = compiled(device, tmp_path, top_k_text(300000, 4096, order="unordered"))
    keys, values, indices = awkward_keys(300000, "f32")[1:2], blank((1, 4096), "f32"), blank((1, 4096), "i32")
    kernel(keys=keys, values=values, indices=indices)
    np.testing.assert_array_equal(indices[0], oracle.top_k(keys[0], 4096, by_index=True)[1])
    assert len(kernel.raw.plan(keys=keys, values=values, indices=indices).launches) > 2


@pytest.mark.parametrize("arch", ["sm_80", "sm_120a"])
def test_the_largest_top_k_fits_the_least_shared_memory(device, tmp_path, arch):
    case = {"k": 4096}
    assert_top_k(compiled(device, tmp_path, top_k_text(33000, **case), arch), case, 33000)


@pytest.mark.parametrize(("width", "length", "dtype"), [(50, 50, "bf16"), (9000, 9000, "f32"), ("?", 8300, "f16")])
def test_cutoff(device, tmp_path, width, length, dtype):
    keys, names = line_type("?", width, dtype)
    kernel = compiled(device, tmp_path, f"""
    fuse.kernel @k(%keys: {keys} {names}, %weights: {line_type("?", width, "i32")[0]} {names}, %budgets: tensor<?xi32>,
        %lengths: tensor<?xi32>) -> (key: tensor<?x{dtype}>, index: tensor<?xi32>) {{
      %key, %index = fuse.cutoff %keys weights %weights within %budgets length %lengths : {keys}
      fuse.return %key, %index : tensor<?x{dtype}>, tensor<?xi32>
    }}""")  # fmt: skip
    keys, weights = awkward_keys(length, dtype), place(np.random.default_rng(0).integers(-2, 9, (3, length)), "i32")
    for budgets, lengths in (([length, 2 * length, 0], [length] * 3), ([9 * length, 7, 5], [length, 0, length // 2])):
        key, index = blank((3,), dtype), blank((3,), "i32")
        kernel(
            keys=keys,
            weights=weights,
            budgets=place(budgets, "i32"),
            lengths=place(lengths, "i32"),
            key=key,
            index=index,
        )
        want = [oracle.cutoff(*row) for row in zip(keys, weights, budgets, lengths, strict=True)]
        assert list(zip(key.astype(np.float64), index, strict=True)) == want


@pytest.mark.parametrize(
    ("rows", "width", "length", "dtype"),
    [("?", 200, 200, "f32"), ("?", 5000, 5000, "i32"), (2, 70001, 70001, "f32"), ("?", "?", 5000, "i32")],
)
def test_scan(device, tmp_path, rows, width, length, dtype):
    x, names = line_type(rows, width, dtype)
    kernel = compiled(device, tmp_path, f"""
    fuse.kernel @k(%x: {x} {names}) -> (sums: {x} {names[:-1]}, may_alias = ["x"]}}) {{
      %sums = fuse.scan add %x : {x}
      fuse.return %sums : {x}
    }}""")  # fmt: skip
    x = place(np.random.default_rng(0).integers(-50, 99, (2, length)), dtype)
    if dtype == "f32":
        x[1, length // 2] = np.inf
    want = x.cumsum(1, x.dtype)
    kernel(x=x, sums=x)
    np.testing.assert_array_equal(x, want)
