import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, assert_unwritten, blank, normal, place
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.moe_oracle import expert_order
from tests.kernels.quantized import assert_quantized, blank_quantized

FP8 = {"type": "e4m3", "block": [1, 128], "scale": "f32"}
MXFP4 = {"type": "e2m1", "block": [1, 32], "scale": "ue8m0"}
PLAIN = {"experts": 6, "top_k": 2, "hidden": 40}
CASES = [
    PLAIN,
    {"experts": 128, "top_k": 8, "hidden": 1152, "quantize": FP8},
    {"experts": 60, "top_k": 3, "hidden": 96, "local_experts": 5, "layout": "contiguous", "index_type": "i64"},
    {"experts": 33, "top_k": 33, "hidden": 160, "operand": MXFP4},
]


def compile_permute(device, spec, arch="sm_90a"):
    return device.compile({"op": "moe_permute", **spec}, arch)


def random_ids(spec, tokens):
    """Some are repeated within a token, and some name no expert."""
    ids = np.random.default_rng(tokens).integers(-1, spec["experts"] + 1, (tokens, spec["top_k"]))
    if spec.get("index_type") == "i64":
        ids[::3, 0] += 2**32
    return place(ids, spec.get("index_type", "i32"))


def random_inputs(spec, tokens, **layout):
    rng = np.random.default_rng(0)
    inputs = {"x": place(normal(1, (tokens, spec["hidden"]), "bf16"), **layout)}
    if "operand" in spec:
        shapes = {"x": (tokens, spec["hidden"] // 2), "x_scale": (tokens, spec["hidden"] // 32)}
        inputs = {name: place(rng.integers(0, 255, shape), "u8", **layout) for name, shape in shapes.items()}
    if local := spec.get("local_experts"):
        inputs["expert_map"] = place(np.maximum(rng.permutation(spec["experts"]) - spec["experts"] + local, -1), "i32")
    return inputs


def check(kernel, spec, ids, layout=None, **options):
    layout = layout or {}
    groups, align = spec.get("local_experts", spec["experts"]), 128 if spec.get("layout") == "contiguous" else 1
    inputs, rows = random_inputs(spec, len(ids), **layout), ids.size + groups * (align - 1)
    operand = spec.get("quantize", spec.get("operand"))
    copies = {"out": blank((rows, spec["hidden"]), "bf16", **layout)}
    if operand:
        copies = blank_quantized(operand, rows, spec["hidden"], **layout)
    shapes = {"places": ids.shape, "offsets": (groups + 1,), "counts": (groups,)}
    order = {
        name: blank(shape, "i32") for name, shape in (shapes | {"group_ids": (rows,)} if align > 1 else shapes).items()
    }
    kernel(ids=ids, **inputs, **copies, **order, **options)

    places, offsets, counts = expert_order(ids, groups, align, inputs.get("expert_map"))
    group_ids = np.full(rows, -1)
    for group, (start, count) in enumerate(zip(offsets, counts, strict=False)):
        group_ids[start : start + count] = group
    for got, want in zip(order.values(), (places, offsets, counts, group_ids), strict=False):
        np.testing.assert_array_equal(got, want)

    tokens, written = np.nonzero(places >= 0)[0], places[places >= 0]
    for copy in copies.values():
        assert_unwritten(copy[group_ids < 0])
    if "quantize" in spec:
        assert_quantized(operand, inputs["x"][tokens], **{name: copy[written] for name, copy in copies.items()})
    else:
        for copy, source in zip(copies.values(), inputs.values(), strict=False):
            assert_same_bits(copy[written], source[tokens])


@pytest.mark.parametrize("spec", CASES, ids=case_id)
def test_either_side_of_each_variants_limit(device, spec):
    kernel = compile_permute(device, spec)
    for tokens in (1, 4, 5, 16, 17) if spec is PLAIN else (3, 6, 18):
        check(kernel, spec, random_ids(spec, tokens))
    check(kernel, spec, random_ids(spec, 3), {"shift": 1, "pad": 1})


@pytest.mark.parametrize("arch", ARCHS)
def test_every_variant(device, arch):
    kernel = compile_permute(device, PLAIN, arch)
    for variant in kernel.variants:
        check(kernel, PLAIN, random_ids(PLAIN, 3), variant=variant)


@pytest.mark.parametrize("expert", [-1, 0, 5])
def test_all_tokens_choose_alike(device, expert):
    kernel = compile_permute(device, PLAIN)
    for tokens in (16, 50):
        check(kernel, PLAIN, place(np.full((tokens, 2), expert), "i32"))


@pytest.mark.parametrize("spec", [PLAIN, CASES[2]], ids=case_id)
def test_no_tokens_give_empty_groups(device, spec):
    check(compile_permute(device, spec), spec, random_ids(spec, 0))


def test_more_chunks_than_one_pass_adds_up(device):
    spec = {"experts": 3, "top_k": 41, "hidden": 1}
    check(compile_permute(device, spec), spec, random_ids(spec, 515))


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["offsets", "contiguous"])
def test_a_large_batch(device, layout):
    spec = {"experts": 1056, "top_k": 10, "hidden": 128, "quantize": FP8, "layout": layout}
    check(compile_permute(device, spec), spec, random_ids(spec, 9001))
