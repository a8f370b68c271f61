"""Writes random valid spec entries."""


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
        "scale": random.choice((1, 2.5)),
        "shared_experts": random.choice((0, 0, 1, 2)),
        "index_type": random.choice(("i32", "i64")),
    }


def _add_rmsnorm(random):
    hidden = _width(random, 8)
    keys = {"hidden": hidden, "dtype": random.choice(("bf16", "f16")), "weight_offset": random.choice((0, 1))}
    return keys | ({"quantize": _operand(random, hidden)} if random.random() < 0.6 else {})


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


def _gated_activation(random):
    width = _width(random, random.choice((1, 8)))
    return {
        "width": width,
        "dtype": random.choice(("f32", "bf16", "f16")),
        "activation": random.choice(("silu", "gelu", "gelu_tanh")),
        "limit": random.choice((0, 1.5)),
        "up_offset": random.choice((0, 1)),
        "interleaved": random.random() < 0.3,
        "quantize": random.choice((None, _operand(random, width))),
    }


def _moe_permute(random):
    experts, hidden = random.randint(1, random.choice((8, 300))), 4 * random.randint(1, 80)
    return {
        "experts": experts,
        "top_k": random.randint(1, min(experts, 8)),
        "hidden": hidden,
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
    }


def _scaled_gemm(random):
    layout = random.choice(("dense", "dense", "contiguous", "masked", "offsets"))
    scale, block = random.choice((("f32", 128), ("ue8m0", 32), ("ue8m0", 128)))

    def operand(rows):
        storage = "strided" if scale == "f32" else random.choice(("strided", "packed_i32", "swizzled_128x4"))
        return {
            "type": random.choice(("e4m3", "e4m3", "e5m2")),
            "block": [rows, block],
            "scale": scale,
            "scale_layout": storage,
        }

    return {
        "n": 8 * random.randint(1, 40),
        "k": 32 * random.randint(1, 14),
        "layout": layout,
        "groups": 1 if layout == "dense" else random.randint(1, 4),
        "a": operand(1),
        "b": operand(random.choice((1, 128)) if block == 128 else 1),
        "out": random.choice(("bf16", "f16", "f32")),
        "epilogue": {"bias": random.random() < 0.3, "accumulate": random.random() < 0.3},
    }


OPS = (
    _moe_route,
    _moe_route,
    _add_rmsnorm,
    _quantize,
    _merge_states,
    _gated_activation,
    _moe_permute,
    _moe_combine,
    _scaled_gemm,
)


def random_entry(random, name, arch):
    keys = random.choice([op for op in OPS if op is not _scaled_gemm or arch == "sm_90a"])
    return {"name": name, "op": keys.__name__.lstrip("_"), "batch_invariant": random.random() < 0.2} | keys(random)
