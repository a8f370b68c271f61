"""The page of SM100's machine code."""

from benchmarks.machine_code.variants import K, N, Variant, bits_of, count, decode_section, table, variants_of
from benchmarks.suite import Spec
from tests.kernels import format_oracle
from tests.kernels.gemm_oracle import FP8, MX
from tests.kernels.sm120_oracle import microscaled, nvfp4

FORMATS: dict[str, Spec] = {
    "bf16": {"a": format_oracle.BF16, "b": format_oracle.BF16},
    "MXFP8": MX,
    "MXFP8 by MXFP4": microscaled("e4m3", "e2m1"),
    "MXFP4": microscaled("e2m1", "e2m1"),
    "NVFP4": nvfp4(scale_layout="swizzled_128x4"),
    "FP8, f32 block scales": FP8,
    "FP8, a scale for each row": {"a": format_oracle.FP8_ROWS, "b": format_oracle.FP8_ROWS},
    "bf16 by MXFP4": {"a": format_oracle.BF16, "b": format_oracle.MXFP4},
    "bf16 by INT4": {"a": format_oracle.BF16, "b": format_oracle.INT4},
}
SMS = 148
MMA = "UTC[HQO]MMA"


def needed_mmas(variant: Variant) -> tuple[str, int]:
    """The instruction, which takes 32 bytes of k, and how often a stage needs it."""
    bits = max(bits_of(variant.recipe[side]) for side in "ab")
    name = {16: "UTCHMMA", 4: "UTCOMMA"}.get(bits, "UTCQMMA")
    return name + (".2CTA" if "paired" in variant.name else ""), variant.tile[2] * (
        4 if bits == 4 else max(bits, 8)
    ) // 256


def consumer_step(variant: Variant) -> int:
    """Of consumers that decode or promote. A loop that decodes has a fast and a plain way, of which one runs."""
    if "STTM" in variant.listing:
        return len(variant.shortest_loop("STTM"))
    return len(variant.shortest_loop("LDTM")) if variant.recipe == FP8 else 0


def row(variant: Variant) -> list[object]:
    loop = variant.shortest_loop(MMA)
    mmas, copies = count(MMA, loop), count("UTCCP", loop)
    sizes = variant.stages, variant.bytes_in_flight, variant.launch["shared_bytes"]
    return [
        f"`{variant.name}`",
        mmas,
        copies,
        len(loop) - mmas - copies,
        consumer_step(variant),
        variant.registers,
        *sizes,
    ]


def page() -> str:
    studies = {name: variants_of(recipe, "sm_100a") for name, recipe in FORMATS.items()}
    text = (
        "# SM100 machine code\n\n"
        f"`python -m benchmarks.machine_code` writes this page from what ptxas {studies['bf16'][0].ptxas} makes for "
        "sm_100a. These are counts, not timings: [no kernel has run on a B200 or B300](sm100.md).\n\n"
        f"## The main loop\n\nThe kernel is dense, with N = {N}, K = {K} and bf16 output. A variant is named for one "
        "block's tile, M side by N side by K. The first three counts are the issuer's instructions for one stage. The "
        "fourth is a consumer warp's, which has work in a stage only if it promotes or decodes. A decoding loop holds "
        "both a fast and a plain formula, and a stage runs one of them. No variant spills. The bytes in flight are the "
        "codes in all stages of one block.\n"
    )
    header = "variant | MMA | scale copies | other | consumer | registers | stages | bytes in flight | shared bytes"
    for name, variants in studies.items():
        text += f"\n### {name}\n\n" + table(header, [row(variant) for variant in variants])
    return text + decode_section({"block FP8": FP8, "MXFP8": MX, "NVFP4": nvfp4()}, "sm_100a", f"A B200 has {SMS}")
