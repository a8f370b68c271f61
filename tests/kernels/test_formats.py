"""Products and layers in the formats of checkpoints, against NumPy in f64."""

import numpy as np
import pytest

from tests.kernels.arrays import assert_same_bits, assert_unwritten, blank, place
from tests.kernels.format_oracle import (
    AWQ,
    BF16,
    E2M1,
    F16,
    FP8_BLOCKS,
    FP8_ROWS,
    FP8_TENSOR,
    INT4,
    MXFP4,
    NVFP4,
    draw,
    pack_nibbles,
    relative_error,
)

PRODUCT_ERROR, LAYER_ERROR, FP8_LAYER_ERROR = 5e-3, 1e-2, 7e-2
FORMATS = {
    "bf16": (BF16, BF16),
    "f16": (F16, F16),
    "mxfp4": (BF16, MXFP4),
    "mxfp4_f16": (F16, MXFP4),
    "nvfp4": (BF16, NVFP4),
    "int4": (BF16, INT4),
    "int4_96": (BF16, INT4 | {"block": [1, 96], "scale": "f32"}),
    "awq": (F16, AWQ),
    "awq_ue4m3": (BF16, AWQ | {"scale": "ue4m3"}),
    "fp8_weights": (BF16, FP8_BLOCKS),
    "fp8_rows": (FP8_ROWS, FP8_ROWS),
    "fp8_tensor": (FP8_TENSOR, FP8_TENSOR),
    "mxfp4_fp8": (FP8_ROWS, MXFP4),
}
SAMPLES = {
    "sm_90a": list(FORMATS),
    "sm_80": ["bf16", "mxfp4", "awq", "fp8_weights"],
    "sm_89": ["fp8_rows"],
    "sm_100a": ["f16", "mxfp4", "nvfp4", "int4_96", "fp8_tensor", "mxfp4_fp8"],
    "sm_103a": ["int4"],
    "sm_120f": ["f16", "nvfp4"],
}
SMALL_TILE = {"swap_ab": True, "tile_m": 64, "tile_n": 16}


def product(formats, n, k, **keys):
    a, b = FORMATS[formats]
    return {"op": "gemm", "n": n, "k": k, "a": a, "b": b, **keys}


@pytest.mark.parametrize(("arch", "formats"), [(arch, name) for arch, names in SAMPLES.items() for name in names])
def test_every_variant_with_tails(device, arch, formats):
    spec, random = product(formats, 72, 352), np.random.default_rng(0)
    kernel = device.compile(spec, arch)
    (a, x), (b, w) = draw(random, "a", spec["a"], 19, 352), draw(random, "b", spec["b"], 72, 352)
    for variant in kernel.variants:
        out = blank((19, 72), "bf16")
        kernel(**a, **b, out=out, variant=variant)
        assert relative_error(out, x @ w.T) < PRODUCT_ERROR


@pytest.mark.parametrize(
    ("arch", "formats"), [("sm_90a", "int4"), ("sm_90a", "bf16"), ("sm_80", "nvfp4"), ("sm_100a", "awq")]
)
@pytest.mark.parametrize("layout", ["offsets", "contiguous", "masked"])
def test_groups(device, arch, formats, layout):
    counts, random = [21, 0, 3], np.random.default_rng(1)
    spec = product(formats, 72, 128, layout=layout, groups=3, schedule=SMALL_TILE)
    kernel = device.compile(spec, arch)
    b, w = draw(random, "b", spec["b"], 3, 72, 128)
    groups = np.repeat([0, 2, -1], [21, 3, 2])
    grouping = {"offsets": np.cumsum([0, *counts])} if layout == "offsets" else {"group_ids": groups}
    if layout == "masked":
        grouping, groups = {"counts": counts}, np.where(np.arange(24) < np.c_[counts], np.c_[:3], -1)
    a, x = draw(random, "a", spec["a"], *groups.shape, 128)
    a["a"][groups < 0] = np.nan
    out = blank((*groups.shape, 72), "bf16")
    kernel(**a, **b, **{name: place(np.int32(value)) for name, value in grouping.items()}, out=out)
    assert relative_error(out[groups >= 0], np.einsum("...k,...nk->...n", x, w[groups])[groups >= 0]) < PRODUCT_ERROR
    assert_unwritten(out[groups < 0])


@pytest.mark.parametrize(
    ("arch", "formats"), [("sm_90a", "mxfp4"), ("sm_80", "mxfp4"), ("sm_100a", "mxfp4"), ("sm_90a", "mxfp4_fp8")]
)
def test_every_code_under_every_scale_byte(device, arch, formats):
    """Each token picks one code. One batch is tiny and one huge, so that every product is an ordinary f32 in one."""
    spec = product(formats, 256, 32, out="f32", schedule=SMALL_TILE)
    kernel = device.compile(spec, arch)
    b = {"b": place(pack_nibbles(np.tile(np.arange(32) % 16, (256, 1)))), "b_scale": place(np.uint8(np.c_[:256]))}
    for size, columns in (2.0**-20, np.r_[128:255]), (2.0**20, np.r_[:128]):
        a = {"a": place(np.eye(32) * size, "bf16")}
        if "scale" in spec["a"]:
            a = {"a": place(np.eye(32), "e4m3"), "a_scale": place(np.full((32, 1), size, np.float32))}
        out = blank((32, 256), "f32")
        kernel(**a, **b, out=out)
        np.testing.assert_array_equal(out[:, columns], np.outer(np.tile(E2M1, 2) * size, np.exp2(columns - 127.0)))
        assert np.isnan(out[:, 255]).all()


@pytest.mark.parametrize("formats", ["bf16", "int4"])
def test_batch_invariant(device, formats):
    spec, random = product(formats, 64, 512, out="f32", batch_invariant=True), np.random.default_rng(2)
    kernel = device.compile(spec)
    (a, _), (b, _) = draw(random, "a", spec["a"], 5, 512), draw(random, "b", spec["b"], 64, 512)
    outs = [blank((5, 64), "f32") for _ in kernel.variants]
    for variant, out in enumerate(outs):
        kernel(**a, **b, out=out, variant=variant)
        assert_same_bits(out, outs[0])


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80", "sm_100a"])
def test_a_codebook_is_only_a_file(device, arch):
    kernel, random = (
        device.compile_mlir("kernels_spec/examples/codebook_gemm.mlir", "codebook_gemm", arch),
        np.random.default_rng(3),
    )
    codes, codebook, scales = random.integers(0, 16, (128, 256)), random.normal(size=16), random.random((128, 4))
    x, out = place(random.normal(size=(3, 256)), "bf16"), blank((3, 128), "bf16")
    kernel(x=x, codes=place(pack_nibbles(codes)), codebook=place(codebook, "f32"), scales=place(scales, "f32"), out=out)
    assert relative_error(out, x.astype(np.float64) @ (codebook[codes] * scales.repeat(64, 1)).T) < PRODUCT_ERROR


@pytest.mark.parametrize(
    ("formats", "schedule"),
    [
        ("bf16", {"tile_m": 64, "tile_n": 96, "tile_k": 128}),
        ("bf16", {"tile_m": 128, "tile_n": 256, "multicast_b": True, "narrowest": 16}),
        ("bf16", {"tile_m": 64, "tile_n": 128, "pass_n": 32}),
        ("awq", {"tile_m": 192, "tile_n": 64, "warpgroups": 3, "narrowest": 16}),
        ("mxfp4", {"tile_m": 128, "tile_n": 16, "warpgroups": 2, "permute_k": True, "split_k": 2}),
        ("mxfp4_fp8", {"tile_m": 128, "tile_n": 96, "warpgroups": 2, "pass_n": 48}),
    ],
)
def test_gate_and_up_in_one_mma(device, formats, schedule):
    spec = product(formats, 272, 160, layout="offsets", groups=2, out="bf16", epilogue={"gate": {}}, schedule=schedule)
    random, out = np.random.default_rng(5), blank((175, 136), "bf16")
    (a, x), (b, w) = draw(random, "a", spec["a"], 175, 160), draw(random, "b", spec["b"], 2, 272, 160)
    device.compile(spec)(**a, **b, offsets=place(np.int32([0, 135, 175])), out=out)
    assert relative_error(out, activate({}, np.vstack([x[:135] @ w[0].T, x[135:] @ w[1].T]))) < PRODUCT_ERROR


def activate(keys, both):
    if not keys.get("gated", True):
        return np.maximum(both, 0) ** 2
    gate, up = (both[..., 0::2], both[..., 1::2]) if keys.get("interleaved") else np.split(both, 2, -1)
    limit = keys.get("limit", np.inf)
    gate, up = np.minimum(gate, limit), np.clip(up, -limit, limit)
    return gate / (1 + np.exp(-keys.get("alpha", 1) * gate)) * (up + keys.get("up_offset", 0))


def assert_gates_and_accumulates_in_place(device, formats, shape, schedule, seed, **options):
    (m, n, k), epilogue = shape, {"bias": True, "gate": {}, "accumulate": True}
    spec, random = product(formats, n, k, out="f32", epilogue=epilogue, schedule=schedule), np.random.default_rng(seed)
    (a, x), (b, w) = draw(random, "a", spec["a"], m, k), draw(random, "b", spec["b"], n, k)
    bias, out = place(random.normal(size=n), "f32"), place(random.normal(size=(m, n // 2)) * 1000, "f32")
    want = activate({}, x @ w.T + bias) + out
    device.compile(spec)(**a, **b, bias=bias, c=out, out=out, **options)
    assert relative_error(out, want) < PRODUCT_ERROR


GPT_OSS = {"expert_bias": True, "interleaved": True, "limit": 7, "alpha": 1.702, "up_offset": 1}
SOFTMAX = {"experts": 4, "top_k": 2, "dtype": "bf16"}
LAYERS = {
    "gpt_oss": ("sm_90a", "mxfp4", GPT_OSS),
    "gpt_oss_fp8": ("sm_90a", "mxfp4_fp8", GPT_OSS),
    "gpt_oss_ampere": ("sm_80", "mxfp4", GPT_OSS),
    "gpt_oss_blackwell": ("sm_100a", "mxfp4", GPT_OSS),
    "fp8_rows_blackwell": ("sm_100a", "fp8_rows", {}),
    "awq": ("sm_90a", "awq", {"dtype": "f16"}),
    "wide_experts": ("sm_90a", "mxfp4_fp8", GPT_OSS | {"hidden": 32, "intermediate": 2048}),
    "llama4": ("sm_80", "bf16", {"weight_inputs": True, "routed": {"experts": 4, "top_k": 1}}),
    "weighted_inputs": ("sm_80", "nvfp4", {"weight_inputs": True}),
    "nemotron": ("sm_89", "fp8_tensor", {"gated": False, "activation": "relu2"}),
    "router": ("sm_90a", "bf16", {"route": SOFTMAX, "router": True}),
    "token_table": ("sm_80", "int4", {"route": SOFTMAX | {"vocabulary": 9}}),
}


def routing(random, spec, x):
    """The arguments, and the ids and weights that they lead to."""
    if "routed" in spec:
        ids = random.random((len(x), 4)).argsort()[:, : spec["routed"]["top_k"]]
        weights = place(random.uniform(0.2, 1, ids.shape), "f32")
        return {"ids": place(np.int32(ids)), "weights": weights}, ids, weights
    if spec.get("router"):
        arguments = {"router": place(random.normal(size=(4, x.shape[1])), "bf16")}
        logits = x @ arguments["router"].astype(np.float64).T
        ids = (-logits).argsort()[:, :2]
    else:
        table, tokens = random.random((9, 4)).argsort()[:, :2], random.integers(0, 9, len(x))
        arguments = {"logits": place(random.normal(size=(len(x), 4)), "bf16")}
        arguments |= {"expert_table": place(np.int32(table)), "token_ids": place(np.int32(tokens))}
        logits, ids = arguments["logits"].astype(np.float64), table[tokens]
    return arguments, ids, np.take_along_axis(np.exp(logits) / np.exp(logits).sum(1, keepdims=True), ids, 1)


@pytest.mark.parametrize("name", LAYERS)
def test_layer(device, name):
    arch, formats, keys = LAYERS[name]
    hidden, width = keys.get("hidden", 192), keys.get("intermediate", 96)
    (a, b), dtype, random = FORMATS[formats], keys.get("dtype", "bf16"), np.random.default_rng(4)
    spec = {"op": "moe_layer", "hidden": hidden, "intermediate": width, "a": a, "b": b}
    spec |= keys if "route" in keys else {"routed": {"experts": 4, "top_k": 2}} | keys
    kernel = device.compile(spec, arch)
    rows = 2 * width if keys.get("gated", True) else width
    (first, gate_up), (second, down) = (
        draw(random, "gate_up", b, 4, rows, hidden),
        draw(random, "down", b, 4, hidden, width),
    )
    x = place(random.normal(size=(5, hidden)) / gate_up.std() / hidden**0.5, dtype)
    arguments, ids, weights = routing(random, spec, x.astype(np.float64))
    biases = [np.zeros((4, rows)), np.zeros((4, hidden))]
    if keys.get("expert_bias"):
        biases = [place(random.normal(size=each.shape), dtype) for each in biases]
        arguments |= {"gate_up_bias": biases[0], "down_bias": biases[1]}
    if a == FP8_TENSOR:
        arguments |= {"gate_up_input_scale": place([0.002], "f32"), "down_input_scale": place([0.1], "f32")}
    out = blank(x.shape, dtype)
    kernel(x=x, **first, **second, **arguments, out=out)

    before, after = (weights[..., None], 1) if keys.get("weight_inputs") else (1, weights[..., None])
    inner = activate(
        keys, before * np.einsum("th,tknh->tkn", x.astype(np.float64), gate_up[ids]) + biases[0][ids].astype(np.float64)
    )
    want = (after * (np.einsum("tki,tkhi->tkh", inner, down[ids]) + biases[1][ids].astype(np.float64))).sum(1)
    assert relative_error(out, want) < (FP8_LAYER_ERROR if "scale" in a else LAYER_ERROR)
