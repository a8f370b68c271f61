from math import inf, nan

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, blank, normal, place
from tests.kernels.harness import ARCHS, case_id
from tests.kernels.route_oracle import assert_routed

QWEN = {"experts": 128, "top_k": 8, "dtype": "bf16", "renormalize": True}
DEEPSEEK = {
    "experts": 256,
    "top_k": 8,
    "dtype": "f32",
    "scoring": "sigmoid",
    "bias": "select",
    "groups": 8,
    "top_groups": 4,
    "renormalize": True,
    "renormalize_eps": 1e-20,
    "scale": 2.5,
}
UNEVEN = {"experts": 60, "top_k": 4, "dtype": "bf16", "shared_experts": 2}
ROUTERS = [
    QWEN,
    DEEPSEEK,
    UNEVEN,
    {"experts": 1, "top_k": 1, "dtype": "f32"},
    {"experts": 7, "top_k": 7, "dtype": "f16"},
    {"experts": 8, "top_k": 2, "dtype": "bf16", "softcap": 3.0, "index_type": "i64"},
    {"experts": 16, "top_k": 1, "dtype": "bf16", "scoring": "sigmoid"},
    {"experts": 33, "top_k": 32, "dtype": "f32", "scoring": "none"},
    {"experts": 64, "top_k": 6, "dtype": "f16", "bias": "select", "scale": 16},
    {"experts": 96, "top_k": 5, "dtype": "bf16", "scoring": "sigmoid", "bias": "select", "groups": 3, "top_groups": 2},
    {"experts": 128, "top_k": 4, "dtype": "bf16", "bias": "logit", "renormalize": True},
    {"experts": 130, "top_k": 3, "dtype": "f32", "bias": "logit", "softcap": 30.0, "groups": 13, "top_groups": 1},
    {"experts": 160, "top_k": 6, "dtype": "bf16", "groups": 8, "top_groups": 3, "scale": 16},
    {"experts": 384, "top_k": 6, "dtype": "f32", "scoring": "sqrt_softplus", "bias": "select", "renormalize": True},
    {"experts": 512, "top_k": 10, "dtype": "bf16", "renormalize": True, "renormalize_eps": 0.5},
    {"experts": 1000, "top_k": 9, "dtype": "f16", "scoring": "sqrt_softplus", "groups": 100, "top_groups": 7},
    {"experts": 1024, "top_k": 32, "dtype": "f32", "shared_experts": 1, "index_type": "i64"},
]
every_router = pytest.mark.parametrize("spec", ROUTERS, ids=case_id)
model_routers = pytest.mark.parametrize("spec", [QWEN, DEEPSEEK, UNEVEN], ids=["qwen", "deepseek", "uneven"])


def compile_router(device, spec, arch="sm_90a"):
    return device.compile({"op": "moe_route", **spec}, arch)


def random_inputs(spec, tokens):
    inputs = {"logits": normal(tokens, (tokens, spec["experts"]), spec["dtype"], 2)}
    return inputs | ({"bias": normal(0, (spec["experts"],), "f32", 0.3)} if "bias" in spec else {})


def run(kernel, spec, inputs, layout=None, **options):
    shape = (len(inputs["logits"]), spec["top_k"] + spec.get("shared_experts", 0))
    weights, ids = (blank(shape, dtype, **layout or {}) for dtype in ("f32", spec.get("index_type", "i32")))
    kernel(**inputs, weights=weights, ids=ids, **options)
    return weights, ids


def check(kernel, spec, inputs, **options):
    assert_routed(spec, *run(kernel, spec, inputs, **options), **inputs)


def hard_inputs(spec):
    """Random rows between rows of ties, NaN and infinities."""
    inputs = random_inputs(spec, 13)
    logits = inputs["logits"]
    logits[1] = np.round(logits[1].astype(np.float32))
    logits[2] = 1.5
    logits[3] = np.where(np.arange(spec["experts"]) % 3, 0.0, -0.0)
    logits[4] = nan
    logits[5] = -inf
    logits[6, :-1] = -inf
    logits[7, ::2] = nan
    logits[8, 1::3] = -nan
    logits[9, -1] = inf
    logits[10] = -np.abs(logits[10]) - 12
    return inputs


@every_router
def test_every_variant_on_ties_nan_and_infinities(device, spec):
    kernel = compile_router(device, spec)
    for variant in kernel.variants:
        check(kernel, spec, hard_inputs(spec), variant=variant)


@pytest.mark.gpu
@every_router
def test_many_tokens(device, spec):
    check(compile_router(device, spec), spec, random_inputs(spec, 2_000_000 // max(spec["experts"], 100) + 1))


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("spec", [QWEN, DEEPSEEK], ids=["qwen", "deepseek"])
def test_every_arch(device, spec, arch):
    kernel = compile_router(device, spec, arch)
    for variant in kernel.variants:
        check(kernel, spec, hard_inputs(spec), variant=variant)


@model_routers
@pytest.mark.parametrize("tokens", [1, 2, 67])
def test_token_counts(device, spec, tokens):
    check(compile_router(device, spec), spec, random_inputs(spec, tokens))


@model_routers
def test_zero_tokens_write_nothing(device, spec):
    weights, _ = run(compile_router(device, spec), spec, random_inputs(spec, 0))
    assert weights.size == 0


@model_routers
@pytest.mark.parametrize("layout", [{"pad": 4}, {"pad": 8}, {"pad": 1}, {"shift": 1}], ids=case_id)
def test_padded_and_misaligned_views(device, spec, layout):
    inputs = {name: place(array, **layout) for name, array in random_inputs(spec, 5).items()}
    check(compile_router(device, spec), spec, inputs, layout=layout)


@model_routers
@pytest.mark.parametrize("valid", [-1, 0, 3, 9, 100])
def test_rows_from_valid_rows_on_are_padding(device, spec, valid):
    inputs = random_inputs(spec, 9)
    weights, ids = run(compile_router(device, spec), spec, inputs, valid_rows=place([valid], "i32"))
    live = max(valid, 0)
    assert (ids[live:] == -1).all()
    assert (weights[live:] == 0).all()
    if live:
        assert_routed(spec, weights[:live], ids[:live], **inputs | {"logits": inputs["logits"][:live]})


def test_scale_is_a_launch_argument(device):
    inputs = random_inputs(DEEPSEEK, 3)
    outputs = run(compile_router(device, DEEPSEEK), DEEPSEEK, inputs, scale=0.75)
    assert_routed(DEEPSEEK | {"scale": 0.75}, *outputs, **inputs)


def test_f32_logits_one_bit_apart_are_not_tied(device):
    spec = ROUTERS[-1]
    steps = np.random.default_rng(0).permuted(np.tile(np.arange(1024, dtype=np.uint32), (2, 1)), axis=1)
    logits = (np.float32([[1.0], [-1.0]]).view(np.uint32) + steps).view(np.float32)
    check(compile_router(device, spec), spec, {"logits": place(logits)})


@pytest.mark.parametrize("spec", [QWEN | {"renormalize": False}, DEEPSEEK], ids=["qwen", "deepseek"])
def test_batch_invariant_rows_have_the_same_bits_in_every_variant(device, spec):
    kernel = compile_router(device, spec | {"batch_invariant": True})
    inputs = random_inputs(spec, 19)
    alone, _ = run(kernel, spec, inputs | {"logits": inputs["logits"][17:18]})
    for variant in kernel.variants:
        assert_same_bits(run(kernel, spec, inputs, variant=variant)[0][17:18], alone)


SIGMOID = {"scoring": "sigmoid", "renormalize": True}
KNOWN_ROWS = {
    "softmax": ({}, [2, 1, 0, -1], None, {0: 0.643914, 1: 0.236883}),
    "one live logit": ({}, [0, -inf, -inf, -inf], None, {0: 1, 1: 0}),
    "all NaN": ({"renormalize": True}, [nan] * 8, None, {0: 0, 1: 0}),
    "all tied": ({"dtype": "bf16", "renormalize": True}, [0] * 384, None, dict.fromkeys(range(6), 1 / 6)),
    "sigmoid far below zero": (SIGMOID, [-20, -21, -30, -30], None, {0: 0.731059, 1: 0.268941}),
    "sigmoid underflows": (SIGMOID | {"renormalize_eps": 1e-20}, [-200] * 4, None, {0: 0, 1: 0}),
    "bias is not in the weights": (SIGMOID, [-16, -17, -16, -16], [12, 11, 0, 0], {0: 0.731059, 1: 0.268941}),
    "bias is not rounded": ({"scoring": "sigmoid", "dtype": "bf16"}, [0, 0], [7.0, 7.01], {1: 0.5}),
    "negative keys beat dropped groups": (
        {"scoring": "sigmoid", "groups": 2, "top_groups": 1},
        [0] * 4,
        [-1, -1.1, -2, -2],
        {0: 0.5, 1: 0.5},
    ),
    "shared expert": (SIGMOID | {"scale": 2.5, "shared_experts": 1}, [0] * 4, None, {0: 1.25, 1: 1.25, 4: 1}),
}


@pytest.mark.parametrize(("keys", "logits", "bias", "want"), KNOWN_ROWS.values(), ids=KNOWN_ROWS)
def test_known_rows(device, keys, logits, bias, want):
    spec = {"experts": len(logits), "top_k": len(want) - keys.get("shared_experts", 0), "dtype": "f32", **keys}
    inputs = {"logits": place([logits], spec["dtype"])}
    if bias:
        spec["bias"], inputs["bias"] = "select", place(bias, "f32")
    weights, ids = run(compile_router(device, spec), spec, inputs)
    assert ids[0].tolist() == list(want)
    np.testing.assert_allclose(weights[0], list(want.values()), rtol=1e-4)


def test_each_expert_may_scale_its_weight(device):
    plain, scaled = (compile_router(device, QWEN | keys) for keys in ({}, {"expert_scale": True}))
    inputs, scales = random_inputs(QWEN, 9), normal(1, (128,), "f32")
    weights, ids = run(plain, QWEN, inputs)
    got, same_ids = run(scaled, QWEN, inputs | {"expert_scale": scales})
    np.testing.assert_array_equal(same_ids, ids)
    np.testing.assert_allclose(got, weights * scales[ids], 1e-6)
