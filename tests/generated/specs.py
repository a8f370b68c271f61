"""Writes random valid spec entries."""

from tests.generated import choices


def _operand(random, width):
    element = random.choice(("e4m3", "e4m3", "e5m2", *(("e2m1", "e3m2", "e2m3") if width % 4 == 0 else ())))
    scale = random.choice(("f32", "ue8m0", "ue4m3"))
    layout = "strided" if scale == "f32" else random.choice(("strided", "packed_i32", "swizzled_128x4"))
    return {"type": element, "block": [1, random.choice((16, 32, 64, 128))], "scale": scale, "scale_layout": layout}


def _width(random, step):
    return step * random.randint(1, random.choice((40, 400, 4000)) // step + 1)


def _moe_route(random):
    groups = random.choice((1, 1, 2, 3, 4, 8))
    size = random.randint(1 if groups == 1 else 2, random.choice((8, 40, 1024 // groups)))
    top_groups = random.randint(1, groups)
    return {
        "experts": groups * size,
        "top_k": random.randint(1, min(random.choice((8, 32)), top_groups * size)),
        "groups": groups,
        "top_groups": top_groups,
        "dtype": random.choice(("f32", "bf16", "f16")),
        "scoring": random.choice(("softmax", "sigmoid", "sqrt_softplus", "none")),
        "bias": random.choice(("none", "select", "logit")),
        "softcap": random.choice((0, 0, 30)),
        "renormalize": random.random() < 0.5,
        "renormalize_eps": random.choice((0, 0, 1e-3)),
        "scale": random.choice((1, 2.5)),
        "shared_experts": random.choice((0, 0, 1, 2)),
        "index_type": random.choice(("i32", "i64")),
    }


def _add_rmsnorm(random):
    hidden = _width(random, 8)
    keys = {"hidden": hidden, "dtype": random.choice(("bf16", "f16")), "weight_offset": random.choice((0, 1))}
    return keys | ({"quantize": _operand(random, hidden)} if random.random() < 0.6 else {})


def _allreduce_rmsnorm(random, arch):
    residual = random.choice(("replicated", "sharded"))
    ranks = choices.ranks(random, arch, has_one_shot=residual == "replicated")
    return _add_rmsnorm(random) | {"residual": residual} | ranks


def _prepack_mxfp8(random):
    block = random.choice((None, 32 * random.randint(4, 12)))
    return {"k": _width(random, 32), "block": block, "scale": random.choice(("f32", "ue8m0")), "max_error": 0.5}


def _quantize(random):
    width = _width(random, random.choice((1, 8)))
    return {"width": width, "dtype": random.choice(("f32", "bf16", "f16")), "to": _operand(random, width)}


def _merge_states(random):
    form = random.choice(("pair", "stacked", "ragged"))
    return {
        "form": form,
        "head_dim": 8 * random.randint(1, random.choice((16, 128))),
        "dtype": random.choice(("f32", "bf16", "f16")),
        "out_dtype": random.choice((None, None, "f32", "bf16", "f16", "e4m3")),
        "lse_base": random.choice(("e", "2")),
        "write_through": form == "ragged" and random.random() < 0.3,
    }


def _activation(random):
    return {
        "activation": random.choice(("silu", "gelu", "gelu_tanh")),
        "limit": random.choice((0, 1.5)),
        "up_offset": random.choice((0, 1)),
    }


def _gated_activation(random):
    width = _width(random, random.choice((1, 8)))
    return _activation(random) | {
        "width": width,
        "dtype": random.choice(("f32", "bf16", "f16")),
        "interleaved": random.random() < 0.3,
        "quantize": random.choice((None, _operand(random, width))),
    }


def _moe_permute(random):
    experts, hidden = random.randint(1, random.choice((8, 300))), 4 * random.randint(1, 80)
    return {
        "experts": experts,
        "top_k": random.randint(1, min(experts, 8)),
        "hidden": hidden,
        "dtype": random.choice(("f32", "bf16", "f16")),
        "index_type": random.choice(("i32", "i64")),
        "local_experts": random.choice((None, random.randint(1, experts))),
        "layout": random.choice(("offsets", "contiguous")) if experts < 20 else "offsets",
        random.choice(("quantize", "operand")): random.choice((None, _operand(random, hidden))),
    }


def _moe_combine(random):
    return {
        "top_k": random.randint(1, 10),
        "hidden": _width(random, random.choice((1, 8))),
        "dtype": random.choice(("f32", "bf16", "f16")),
        "out_dtype": random.choice((None, "f32", "bf16", "f16")),
    }


def _scaled_gemm(random, arch):
    layout, k = random.choice(("dense", "dense", "contiguous", "masked", "offsets")), choices.depth(random)
    epilogue = {"bias": random.random() < 0.3, "accumulate": random.random() < 0.3}
    epilogue["gate"] = _activation(random) if random.random() < 0.25 else None
    epilogue["quantize"] = _operand(random, 8) if random.random() < 0.25 else None
    return choices.factors(random, arch, k) | {
        "n": (16 if epilogue["gate"] else 8) * random.randint(1, random.choice((8, 20, 40))),
        "k": k,
        "layout": layout,
        "groups": 1 if layout == "dense" else random.randint(1, 4),
        "out": random.choice(("bf16", "f16", "f32")),
        "alpha": random.choice((1, 0.3)),
        "epilogue": epilogue,
    }


def _gemm(random, arch):
    keys = _scaled_gemm(random, arch)
    return keys | choices.weight_format(random, random.choice(("bf16", "f16")), keys["k"])


def _moe_layer(random, arch):
    experts = random.randint(1, 6)
    route = {"experts": experts, "top_k": random.randint(1, min(experts, 3))}
    routing = {"routed": route} if random.random() < 0.5 else {"route": route | {"dtype": "bf16"}}
    sizes = {"hidden": 32 * random.randint(1, 6), "intermediate": 32 * random.randint(1, 5)}
    keys = {"dtype": random.choice(("bf16", "f16")), "local_experts": random.choice((None, random.randint(1, experts)))}
    return routing | sizes | keys | _activation(random) | choices.factors(random, arch, 128)


def _rope_keys(random):
    return {
        "heads": random.choice((1, 3, 4, 14, 32)),
        "style": random.choice(("neox", "interleaved")),
        "dtype": random.choice(("bf16", "f16")),
        "cos_sin_dtype": random.choice(("bf16", "f32")),
    } | ({"cache_dtype": random.choice(("bf16", "f16", "e4m3", "e5m2"))} if random.random() < 0.8 else {})


def _rope_and_cache(random):
    size = random.choice((8, 40, 64, 96, 128, 256))
    return _rope_keys(random) | {
        "kv_heads": random.choice((1, 2, 7, 8)),
        "head_dim": size,
        "rotary_dim": random.choice((size, size, size // 2, 2 * random.randint(1, size // 2))),
        "qk_norm": random.random() < 0.6,
        "weight_offset": random.choice((0, 1)),
    }


def _mla_rope_and_cache(random):
    sizes = {"latent_dim": random.choice((8, 136, 512)), "rotary_dim": random.choice((8, 32, 64))}
    return _rope_keys(random) | sizes | {"latent_norm": random.random() < 0.5}


def _indexer_topk(random):
    top_k = random.choice((1, 5, 100, 600))
    keys = {"top_k": top_k, "dtype": random.choice(("f32", "bf16", "f16"))}
    keys |= {flag: random.random() < 0.3 for flag in ("starts", "sorted")}
    return keys | ({"width": top_k + _width(random, 1)} if random.random() < 0.7 else {})


_ANYWHERE = (
    _indexer_topk,
    _moe_route,
    _add_rmsnorm,
    _quantize,
    _gated_activation,
    _prepack_mxfp8,
    _merge_states,
    _moe_permute,
    _moe_combine,
    _rope_and_cache,
    _mla_rope_and_cache,
)
_BY_ARCH = (_allreduce_rmsnorm, _scaled_gemm, _moe_layer, _gemm)
OPS = {keys.__name__.lstrip("_"): keys for keys in _ANYWHERE + _BY_ARCH}


def _schedule(random, entry, arch):
    if entry["op"] == "gemm":
        return choices.gemm_schedule(random, arch, entry)
    if entry["op"] == "scaled_gemm":
        return choices.matmul_schedule(random, arch, entry)
    if entry["op"] == "moe_combine" or entry.get("form") in ("stacked", "ragged"):
        return choices.segments_schedule(random)
    return {} if entry["op"] in ("moe_layer", "moe_permute", "allreduce_rmsnorm") else choices.rows_schedule(random)


def random_entry(random, name, arch, op):
    keys = OPS[op](random, arch) if OPS[op] in _BY_ARCH else OPS[op](random)
    entry = {"name": name, "op": op, "batch_invariant": random.random() < 0.2} | keys
    return entry | {"schedule": _schedule(random, entry, arch)}
