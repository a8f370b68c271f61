"""The corners of the ranges that docs/ops gives: what lies inside compiles, and what lies outside names its key."""

import random

import pytest

from tests.cli.tool import warpsmith, write_spec

ALL = 1 << 20
BITS = {"e4m3": 8, "e5m2": 8, "e3m2": 6, "e2m1": 4}


def form(k, element="e4m3", scale="f32", rows=1):
    return {"type": element, "block": [rows, k], "scale": scale}


FP8 = {"a": form(128), "b": form(128, rows=128)}
GEMM = {"op": "scaled_gemm", "n": 1024, "k": 128, "layout": "offsets", **FP8}
LAYER = {"op": "moe_layer", "routed": {"experts": 2, "top_k": 1}, "hidden": 512, "intermediate": 512, **FP8}
WIDE = {"width": 1 << 19, "dtype": "bf16"}


def corner(rng, low, high, step=1):
    return rng.choice((low, high, high - step, step * rng.randint(low // step, min(high // step, 300))))


def row_format(rng, width, blocks=(1, 3, 16, 100, 128, 1000, ALL)):
    scale = rng.choice(("f32", "ue8m0", "ue4m3"))
    element = rng.choice([name for name, bits in BITS.items() if width * bits % 8 == 0])
    layout = rng.choice(("strided",) if scale == "f32" else ("strided", "packed_i32", "swizzled_128x4"))
    block = rng.choice([each for each in blocks if min(each, width) <= 32768])
    return form(block, element, scale) | {"scale_layout": layout}


def factors(rng, arch):
    if arch == "sm_120a" and rng.random() < 0.3:
        return dict.fromkeys("ab", form(16, "e2m1", "ue4m3"))
    packed = arch == "sm_120a" and rng.random() < 0.5
    elements, scales = (list(BITS), ["ue8m0"]) if packed else (["e4m3", "e5m2"], ["f32", "ue8m0"])
    return {
        side: form(rng.choice((32, 64, 128, 384)), rng.choice(elements), rng.choice(scales), rng.choice(rows))
        for side, rows in (("a", [1]), ("b", [1, 3, 128, ALL]))
    }


def moe_route(rng, _):
    experts = corner(rng, 1, 1024)
    groups = rng.choice([count for count in range(1, experts + 1) if experts % count == 0])
    chosen = rng.choice((1, groups, -(-groups // 2)))
    return {
        "experts": experts,
        "top_k": min(corner(rng, 1, 32), experts // groups * chosen),
        "groups": groups,
        "top_groups": chosen,
        "dtype": rng.choice(("f32", "bf16")),
        "bias": rng.choice(("none", "logit", "select" if groups < experts else "none")),
        "shared_experts": corner(rng, 0, 32),
    }


def quantize(rng, _):
    width = corner(rng, 1, 1 << 20)
    return {"width": width, "dtype": rng.choice(("f32", "bf16")), "to": row_format(rng, width)}


def gated_activation(rng, _):
    width = corner(rng, 1, 1 << 19)
    return {"width": width, "dtype": "bf16", "interleaved": rng.random() < 0.5, "quantize": row_format(rng, width)}


def add_rmsnorm(rng, _):
    hidden = corner(rng, 8, 32768, 8)
    return {"hidden": hidden, "dtype": "f16", "quantize": row_format(rng, hidden)}


def allreduce_rmsnorm(rng, arch):
    return add_rmsnorm(rng, arch) | {"world": corner(rng, 2, 64), "residual": rng.choice(("replicated", "sharded"))}


def moe_permute(rng, _):
    experts, hidden = corner(rng, 1, 1056), corner(rng, 1, 32768)
    return {
        "experts": experts,
        "top_k": corner(rng, 1, 64),
        "hidden": hidden,
        "local_experts": rng.choice((None, 1, experts)),
        "layout": rng.choice(("offsets", "contiguous")),
        rng.choice(("quantize", "operand")): row_format(rng, hidden),
    }


def indexer_topk(rng, _):
    top_k = corner(rng, 1, 4096)
    keys = {"top_k": top_k, "starts": rng.random() < 0.5, "sorted": rng.random() < 0.5}
    return keys | rng.choice(({}, {"width": max(corner(rng, 1, 1 << 24), top_k)}))


def sampling_filter(rng, _):
    return {"vocabulary": corner(rng, 1, 1 << 20), "dtype": rng.choice(("f32", "bf16"))}


def moe_combine(rng, _):
    return {"top_k": corner(rng, 1, 64), "hidden": corner(rng, 1, 1 << 20), "dtype": rng.choice(("f32", "bf16"))}


def prepack_mxfp8(rng, _):
    return {"k": corner(rng, 32, 32768, 32), "block": rng.choice((None, corner(rng, 128, 32768, 32)))}


def rope_and_cache(rng, _):
    size = corner(rng, 8, 512, 8)
    keys = {"heads": corner(rng, 2, 128), "kv_heads": corner(rng, 2, 128), "head_dim": size, "dtype": "bf16"}
    keys |= {"rotary_dim": corner(rng, 2, size, 2), "style": rng.choice(("neox", "interleaved"))}
    return keys | {"qk_norm": rng.random() < 0.5, "cache_dtype": rng.choice(("bf16", "e4m3"))}


def mla_rope_and_cache(rng, _):
    keys = {"heads": corner(rng, 2, 256), "latent_dim": corner(rng, 8, 8192, 8), "rotary_dim": corner(rng, 8, 256, 8)}
    return keys | {"dtype": "f16", "latent_norm": rng.random() < 0.5}


def merge_states(rng, _):
    keys = {"form": rng.choice(("pair", "stacked", "ragged")), "dtype": rng.choice(("f32", "f16")), "lse_base": "e"}
    return keys | {"head_dim": corner(rng, 8, 1024, 8), "out_dtype": rng.choice((None, "e4m3"))}


def scaled_gemm(rng, arch):
    layout, gated = rng.choice(("dense", "contiguous", "masked", "offsets")), rng.random() < 0.5
    n, k = corner(rng, 16, 1 << 24, 16), corner(rng, 32, 1 << 24, 32)
    width = n // 2 if gated else n
    blocks = [block for block in range(1, 257) if layout == "dense" or 192 % block == 0 or 256 % block == 0]
    epilogue = {"gate": {} if gated else None, "bias": rng.random() < 0.5, "accumulate": rng.random() < 0.5}
    epilogue["quantize"] = row_format(rng, width, [ALL] if width <= 256 else blocks)
    groups = 1 if layout == "dense" else min(corner(rng, 1, 65536), (1 << 48) // (n * k))
    return factors(rng, arch) | {"n": n, "k": k, "layout": layout, "groups": groups, "epilogue": epilogue}


def moe_layer(rng, arch):
    sizes = {"hidden": corner(rng, 32, 32768, 32), "intermediate": corner(rng, 32, 1 << 19, 32)}
    return factors(rng, arch) | sizes | {"route": moe_route(rng, arch), "local_experts": rng.choice((None, 1))}


ROW_OPS = (moe_route, quantize, gated_activation, add_rmsnorm, allreduce_rmsnorm, prepack_mxfp8, merge_states)
OPS = (*ROW_OPS, moe_permute, moe_combine, indexer_topk, sampling_filter, scaled_gemm, moe_layer)
OPS += (rope_and_cache, mla_rope_and_cache)


def compile_entry(folder, entry, arch, level, status=0):
    spec = write_spec(folder, {"name": "k", **entry})
    return warpsmith("compile", spec, "--arch", arch, "--emit", level, status=status)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)
@pytest.mark.parametrize(("seed", "arch"), list(enumerate(("sm_90a", "sm_120a") * 2)))
def test_a_corner_is_scheduled(tmp_path, op, seed, arch):
    entry = {"op": op.__name__, **op(random.Random(f"{op.__name__} {seed}"), arch)}
    assert "tile.kernel" in compile_entry(tmp_path, entry, arch, "tile").stdout


@pytest.mark.parametrize(
    "entry",
    [
        {"op": "add_rmsnorm", "hidden": 32768, "dtype": "f16", "quantize": form(100)},
        GEMM | {"epilogue": {"quantize": form(96)}},
    ],
    ids=["norm", "gemm"],
)
def test_odd_blocks_fit_the_smallest_shared_memory(tmp_path, entry):
    assert "llvm.func" in compile_entry(tmp_path, entry, "sm_120a", "llvm").stdout


def test_blocks_that_do_not_are_named(tmp_path):
    refusal = compile_entry(tmp_path, {"op": "prepack_mxfp8", "k": 32768, "block": 32736}, "sm_120a", "llvm", status=1)
    assert "kernels[0].block: the kernel needs" in refusal.stderr


def test_the_most_slots_stay_within_a_launchs_parameters(tmp_path):
    entry = {"op": "moe_permute", "experts": 2, "top_k": 64, "hidden": 8, "quantize": form(8)}
    assert ".entry" in compile_entry(tmp_path, entry, "sm_90a", "ptx").stdout


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            GEMM | {"epilogue": {"quantize": form(33)}},
            ".epilogue.quantize.block: in a grouped layout a tile must hold whole blocks",
        ),
        (GEMM | {"epilogue": {"quantize": form(ALL)}}, ".epilogue.quantize.block: in a grouped"),
        (GEMM | {"epilogue": {"gate": {}, "quantize": form(100)}}, ".epilogue.quantize.block: in a grouped"),
        (GEMM | {"n": 1 << 24, "k": 1 << 24, "groups": 2, "layout": "masked"}, ".groups: 2 matrices of"),
        ({"op": "quantize", **WIDE, "to": form(ALL)}, ".to.block: a row of 524288 is cut"),
        ({"op": "quantize", **WIDE, "to": form(5001)}, ".to.block: a row of 524288 is cut"),
        ({"op": "gated_activation", **WIDE, "interleaved": True, "quantize": form(65536)}, ".quantize.block: a row"),
        (LAYER | {"intermediate": 1 << 17, "a": form(ALL)}, ".a.block: a row of 131072 is cut"),
        (LAYER | {"a": form(32, "e2m1", "ue8m0")}, ": a: sm_90a multiplies e4m3 and e5m2, not e2m1"),
        (LAYER | {"b": form(48)}, ": b: a scale covers"),
    ],
)
def test_a_refusal_names_the_key(tmp_path, entry, message):
    assert f"kernels[0]{message}" in compile_entry(tmp_path, entry, "sm_90a", "tile", status=1).stderr
