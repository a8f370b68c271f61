"""RoPE as a multiplication of complex numbers, and caches laid out as vLLM's are."""

import numpy as np
import pytest
from warpsmith import ArgumentError

from tests.kernels.arrays import assert_rounded, assert_same_bits, assert_unwritten, blank, normal, place
from tests.kernels.harness import case_id

QWEN3 = {"heads": 32, "kv_heads": 8, "head_dim": 128, "dtype": "bf16", "qk_norm": True, "cache_dtype": "bf16"}
SMALL = {"heads": 6, "kv_heads": 2, "head_dim": 64, "dtype": "f16"}
CASES = [
    QWEN3,
    SMALL | {"style": "interleaved", "cache_dtype": "e4m3", "cos_sin_dtype": "f32"},
    SMALL | {"rotary_dim": 32, "qk_norm": True, "weight_offset": 1, "cache_dtype": "e5m2"},
    SMALL | {"heads": 7, "kv_heads": 1, "head_dim": 80, "rotary_dim": 20, "style": "interleaved", "cache_dtype": "f16"},
]
LATENT_CASES = [
    {"heads": 16, "latent_dim": 512, "rotary_dim": 64, "dtype": "bf16"},
    {"heads": 3, "latent_dim": 72, "rotary_dim": 32, "dtype": "f16"}
    | {"style": "neox", "latent_norm": True, "cache_dtype": "e4m3"},
]
POSITIONS = [0, 49, 7, 7, 23, 1, 30]
BLOCKS, BLOCK_SIZE = 3, 5
# Two are skipped and two are beyond the cache. The last token has none.
SLOTS = [14, -1, 5, 15, 2**32 + 1, 3]
WRITTEN = {0: 14, 2: 5, 5: 3}
F32_ERROR = 2.0**-19


def angles(spec):
    pairs = spec.get("rotary_dim", spec.get("head_dim")) // 2
    turns = np.arange(50)[:, None] * 1e4 ** -(np.arange(pairs) / pairs)
    table = place(np.hstack([np.cos(turns), np.sin(turns)]), spec.get("cos_sin_dtype", spec["dtype"]))
    return {"positions": place(POSITIONS, "i64"), "cos_sin": table}


def normed(x, weight, offset=0):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6) * (weight.astype(np.float64) + offset)


def rotated(x, cos_sin, style):
    """The exact result for [tokens, heads, size], and a bound on the error of f32 arithmetic."""
    cos, sin = np.split(cos_sin.astype(np.float64)[POSITIONS, None], 2, -1)
    pairs = np.arange(cos.shape[-1])
    real, imaginary = (pairs, pairs + len(pairs)) if style == "neox" else (2 * pairs, 2 * pairs + 1)
    turned, out = (x[..., real] + 1j * x[..., imaginary]) * (cos + 1j * sin), x.copy()
    out[..., real], out[..., imaginary] = turned.real, turned.imag
    return out, F32_ERROR * np.abs(x).max(-1, keepdims=True)


def assert_cached(cache, rows, scale):
    untouched = np.ones((BLOCKS, BLOCK_SIZE), bool)
    for token, slot in WRITTEN.items():
        exact = rows[token].astype(np.float64) / scale
        assert_rounded(cache[divmod(slot, BLOCK_SIZE)], exact, np.abs(exact) * 2.0**-22)
        untouched[divmod(slot, BLOCK_SIZE)] = False
    assert_unwritten(cache[untouched])


def grouped_inputs(spec):
    heads, kv_heads, size = spec["heads"], spec["kv_heads"], spec["head_dim"]
    inputs = {"qkv": normal(0, (len(POSITIONS), (heads + 2 * kv_heads) * size), spec["dtype"], 3), **angles(spec)}
    q, k, v = np.split(inputs["qkv"].astype(np.float64).reshape(len(POSITIONS), -1, size), [heads, heads + kv_heads], 1)
    if spec.get("qk_norm"):
        inputs |= {"q_weight": normal(1, (size,), spec["dtype"]), "k_weight": normal(2, (size,), spec["dtype"])}
        q, k = (normed(x, inputs[f"{name}_weight"], spec.get("weight_offset", 0)) for name, x in (("q", q), ("k", k)))
    return inputs, *(rotated(x, inputs["cos_sin"], spec.get("style", "neox")) for x in (q, k)), v


@pytest.mark.parametrize("spec", CASES, ids=case_id)
@pytest.mark.parametrize("order", ["heads_first", "tokens_first"])
def test_every_variant_is_one_launch_that_fills_the_cache(device, spec, order):
    kernel = device.compile({"op": "rope_and_cache", **spec})
    inputs, want_q, want_k, v = grouped_inputs(spec)
    scales = {"k_scale": 0.3, "v_scale": 0.01} if spec["cache_dtype"].startswith("e") else {}
    inputs |= {name: place([scale], "f32") for name, scale in scales.items()}
    assert {variant.launches for variant in kernel.raw.variants} == {1}
    for variant in kernel.variants:
        q, k = blank(want_q[0].shape, spec["dtype"]), blank(v.shape, spec["dtype"])
        if order == "heads_first":
            pages = blank((BLOCKS, spec["kv_heads"], BLOCK_SIZE, 2 * spec["head_dim"]), spec["cache_dtype"]).swapaxes(
                1, 2
            )
        else:
            pages = blank((BLOCKS, BLOCK_SIZE, spec["kv_heads"], 2 * spec["head_dim"]), spec["cache_dtype"])
        k_cache, v_cache = np.split(pages, 2, -1)
        kernel(**inputs, slots=place(SLOTS, "i64"), q=q, k=k, k_cache=k_cache, v_cache=v_cache, variant=variant)
        assert_rounded(q, *want_q)
        assert_rounded(k, *want_k)
        assert_cached(k_cache, k, np.float32(scales.get("k_scale", 1)))
        assert_cached(v_cache, v, np.float32(scales.get("v_scale", 1)))


def test_without_a_cache(device):
    spec = SMALL | {"qk_norm": True}
    kernel = device.compile({"op": "rope_and_cache", **spec})
    inputs, want_q, want_k, _ = grouped_inputs(spec)
    q, k = (blank(want[0].shape, "f16", pad=3) for want in (want_q, want_k))
    kernel(**inputs, q=q, k=k)
    assert_rounded(q, *want_q)
    assert_rounded(k, *want_k)


def test_run_does_not_make_up_a_cache(device):
    kernel = device.compile({"op": "rope_and_cache", **QWEN3})
    with pytest.raises(ArgumentError, match="k_cache is missing"):
        kernel.raw.run(**grouped_inputs(QWEN3)[0], slots=place(SLOTS, "i64"))


@pytest.mark.parametrize("spec", LATENT_CASES, ids=case_id)
def test_the_latent_form_works_in_place_on_views(device, spec):
    kernel = device.compile({"op": "mla_rope_and_cache", **spec})
    size, width, style = spec["rotary_dim"], spec["latent_dim"], spec.get("style", "interleaved")
    for variant in kernel.variants:
        q = normal(0, (len(POSITIONS), spec["heads"], 128 + size), spec["dtype"])
        kv = normal(1, (len(POSITIONS), width + size), spec["dtype"])
        given = {"q_pe": q[..., 128:], "k_pe": kv[:, width:], "latent": kv[:, :width], **angles(spec)}
        want_q = rotated(given["q_pe"].astype(np.float64), given["cos_sin"], style)
        want_k = rotated(given["k_pe"].astype(np.float64)[:, None], given["cos_sin"], style)
        want_latent, nope, scale = given["latent"].astype(np.float64), q[..., :128].copy(), 1
        if spec.get("latent_norm"):
            scale = np.float32(0.3)
            given |= {
                "weight": normal(2, (width,), spec["dtype"]),
                "latent_out": given["latent"],
                "scale": place([scale]),
            }
            want_latent = normed(want_latent, given["weight"])
        cache = blank((BLOCKS, BLOCK_SIZE, width + size), spec.get("cache_dtype", spec["dtype"]))
        kernel(
            **given, slots=place(SLOTS, "i64"), q_out=given["q_pe"], k_out=given["k_pe"], cache=cache, variant=variant
        )
        assert_rounded(q[..., 128:], *want_q)
        assert_same_bits(q[..., :128], nope)
        assert_rounded(kv[:, None, width:], *want_k)
        assert_rounded(kv[:, :width], want_latent, F32_ERROR * np.abs(want_latent))
        assert_cached(cache, kv, scale)
