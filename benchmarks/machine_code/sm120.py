"""The page of SM120's machine code."""

from benchmarks.machine_code.variants import K, N, Variant, bits_of, count, decode_section, table, variants_of
from tests.kernels.gemm_oracle import FP8, MX
from tests.kernels.sm120_oracle import microscaled, nvfp4

FORMATS = {
    "MXFP8": MX,
    "MXFP6": microscaled("e3m2", "e3m2"),
    "MXFP8 by MXFP6": microscaled("e4m3", "e2m3"),
    "MXFP8 by MXFP4": microscaled("e4m3", "e2m1"),
    "MXFP4": microscaled("e2m1", "e2m1"),
    "NVFP4": nvfp4(scale_layout="swizzled_128x4"),
    "FP8, f32 scales": FP8,
}
SMS = 170
MMA = r"[QO]MMA\.SF\."


def step_of(variant: Variant) -> tuple[float, float, float]:
    """One consumer warp's MMAs, shared loads and other instructions for one stage, which is one release."""
    loop = variant.shortest_loop(MMA)
    mmas, loads, stages = count(MMA, loop), count("LDS", loop), count(r"SYNCS\.ARRIVE", loop)
    return mmas / stages, loads / stages, (len(loop) - mmas - loads) / stages


def needed_mmas(variant: Variant) -> int:
    m, n, k = variant.tile
    depth = 64 if bits_of(variant.recipe["a"]) == bits_of(variant.recipe["b"]) == 4 else 32
    consumer_warps: int = (variant.launch["threads"] - 1) // 128 * 4
    return m * n * k // (16 * 8 * depth) // consumer_warps


def row(variant: Variant) -> list[object]:
    counts = (f"{each:g}" for each in step_of(variant))
    sizes = variant.stages, variant.bytes_in_flight, variant.launch["shared_bytes"]
    return [f"`{variant.name}`", *counts, variant.registers, *sizes]


def page() -> str:
    studies = {name: variants_of(recipe, "sm_120a") for name, recipe in FORMATS.items()}
    release = studies["MXFP8"][0].ptxas
    text = (
        "# SM120 machine code\n\n"
        f"`python -m benchmarks.machine_code` writes this page from what ptxas {release} makes for sm_120a. These are "
        "counts, not timings: [no kernel has run on an SM120 card](sm120.md).\n\n"
        f"## The main loop\n\nThe kernel is dense, with N = {N}, K = {K} and bf16 output. A variant is named for its "
        "tile, M side by N side by K. Instructions are those of one consumer warp for one stage. Every MMA is "
        "block-scaled, and no variant spills. The bytes in flight are the codes in all stages of one block.\n"
    )
    header = "variant | MMA | shared loads | other | registers | stages | bytes in flight | shared bytes"
    for name, variants in studies.items():
        text += f"\n### {name}\n\n" + table(header, [row(variant) for variant in variants])
    return text + decode_section({"MXFP8": MX, "NVFP4": nvfp4()}, "sm_120a", f"An RTX 5090 has {SMS}")
