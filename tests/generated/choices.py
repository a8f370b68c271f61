"""Random choices that specs and programs share: pinned schedules, the formats of a product, and a group of ranks."""

# In place of an architecture: the products of SM120, on sm_90a.
EMULATED = "emulated"
# Those that multiply every kind of FP8.
MATMUL_ARCHS = ("sm_90a", "sm_100a", "sm_120a")


def _some(random, share, **options):
    return {key: random.choice(values) for key, values in options.items() if random.random() < share}


def rows_schedule(random):
    return _some(
        random,
        random.choice((0, 0, 0.5)),
        row_threads=(1, 2, 4, 16, 32, 64, 96, 160, 256, 1024),
        run=(1, 2, 3, 4, 5, 8, 16),
        rows=(1, 2, 3, 4, 7, 32),
        columns=(1, 24, 100, 256),
        streaming=(True,),
    )


def segments_schedule(random):
    return _some(
        random,
        random.choice((0, 0, 0.4)),
        warps=(1, 2, 3, 4, 8),
        item_lanes=(1, 2, 4, 32),
        runs=(1, 2, 3),
        unroll=(1, 2, 3, 4),
        long_unroll=(1, 2, 3),
        warp_rows=(1, 2, 3),
        long_above=(2, 3, 16),
    )


def gemm_schedule(random, arch, entry):
    tile = {"swap_ab": True, "tile_m": random.choice((64, 128)), "tile_n": random.choice((8, 16, 32, 64))}
    if arch != "sm_90a" or entry["batch_invariant"] or "scale" in entry["a"]:
        return tile
    sliced = {"split_k": 2, "slice_k": 2, "tile_m": 64, "loaders": 2}
    sharing = random.choice(({}, {}, sliced, {"split_k": 2}, {"split_k": 3, "tile_n": 48}))
    return tile | sharing | {"permute_k": entry["b"]["type"] in ("e2m1", "u4") and random.random() < 0.5}


def decoding_schedule(random, formats):
    """For MXFP4 under FP8 on Hopper."""
    if formats.get("layout", "dense") == "dense" and random.random() < 0.4:
        return {"widen": True, "tile_m": 128, "tile_n": random.choice((64, 128, 256))}
    tile = {"swap_ab": True, "tile_m": 128, "tile_n": random.choice((16, 64, 80, 128))}
    return tile | _some(random, 0.6, scale_loaders=(2,), tile_k=(128, 256), split_k=(2, 4))


def matmul_schedule(random, arch, formats):
    """Mostly a tile, which makes one variant and so is quick to compile."""
    emulation = {"emulate_sm120": True} if arch == EMULATED else {}
    if random.random() < 0.15:
        return emulation
    swapped = random.random() < 0.5
    tile_n = random.choice((8, 16, 24, 32, 64, 128) if swapped else (32, 64, 96, 128, 128, 192, 256))
    tile = {"swap_ab": swapped, "tile_m": random.choice((64, 128, 128, 128)), "tile_n": tile_n}
    if arch == "sm_90a" and formats["b"]["type"] == "e2m1":
        return decoding_schedule(random, formats)
    can_widen = arch == "sm_90a" and all((formats[x]["type"], formats[x]["scale"]) == ("e4m3", "ue8m0") for x in "ab")
    if swapped and can_widen and random.random() < 0.5:
        tile["widen"] = True
    sharing = [
        {},
        {},
        {"narrowest": random.choice((8, 16, 32))},
        {"pingpong": True, "tile_m": 64},
        {"split_k": random.choice((2, 3 if tile_n % 3 == 0 and swapped else 4, 8))},
    ]
    if arch == "sm_90a":
        sharing += [{"multicast_a": True}, {"multicast_b": True}]
    if arch == "sm_100a":
        tile["tile_m"] = random.choice((128, 128, 256))
        sharing = [{}, sharing[-1], {"multicast_a" if swapped else "multicast_b": True}]
    return (
        emulation
        | tile
        | random.choice(sharing)
        | _some(
            random,
            0.15,
            tile_k=(128, 256, 512),
            stages=(1, 2, 3, 5),
            warpgroups=(1,),
            in_flight=(1, 2),
            loaders=(1, 2, 4),
            blocks_per_sm=(2,),
            weight_loader=(True,),
            raster=(1, 2, 3),
            streaming=(True,),
            tma_store=(False, True),
        )
    )


def depth(random):
    return 32 * random.randint(1, random.choice((4, 10, 20)))


def factors(random, arch, k):
    """The formats `a` and `b` of a product that `arch` can multiply."""
    if arch == "sm_90a" and random.random() < 0.2:
        a = {"type": "e4m3", "block": [1, random.choice((128, k))], "scale": "f32"}
        b = {"type": "e2m1", "block": [1, 32], "scale": "ue8m0"}
        return {"a": a | {"scale_layout": "strided"}, "b": b | {"scale_layout": "strided"}}
    kind = random.choice(("fp8", "fp8", "mx") if arch == "sm_90a" else ("fp8", "mx", "mx", "mx", "mxfp4", "nvfp4"))
    elements = ("e4m3", "e4m3", "e4m3", "e5m2")
    if kind == "mx" and arch != "sm_90a":
        elements = ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")

    def factor(rows):
        scale = {"fp8": random.choice(("f32", "f32", "ue8m0")), "nvfp4": "ue4m3"}.get(kind, "ue8m0")
        return {
            "type": "e2m1" if kind.endswith("fp4") else random.choice(elements),
            "block": [rows, 16 if kind == "nvfp4" else random.choice((32, 32, 64, 128, 128, 256, 384, k))],
            "scale": scale,
            "scale_layout": "strided" if scale == "f32" else random.choice(("strided", "packed_i32", "swizzled_128x4")),
        }

    return {"a": factor(1), "b": factor(random.choice((1, 1, 1, 128, 128, 3, 16, 40)))}


def weight_format(random, dtype, k):
    """The formats `a` and `b` of a product with 16-bit activations."""
    element = random.choice((dtype, "u4", "u4", "e2m1", "e2m1", "e4m3", "e5m2"))
    b = {"type": element}
    if element != dtype:
        b["block"] = [random.choice((1, 1, 1, 16, 128)), random.choice((16, 32, 32, 48, 64, 128, 256, k))]
        b["scale"] = random.choice(("f32", "bf16", "f16", "ue8m0", "ue4m3"))
    return {"a": {"type": dtype}, "b": b | ({"zero_point": random.random() < 0.5} if element == "u4" else {})}


def ranks(random, arch, has_one_shot=True):
    transports = ("peer",) if arch in ("sm_80", "sm_89") else ("peer", "peer", "multimem", "auto")
    keys = {"world": random.choice((2, 2, 3, 4, 5, 8)), "transport": random.choice(transports)}
    keys["mode"] = random.choice(("auto", "high_throughput", "low_latency"))
    return keys | ({"one_shot_tokens": random.choice((0, 4, 40))} if has_one_shot and random.random() < 0.3 else {})
