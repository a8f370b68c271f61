from __future__ import annotations

from benchmarks.gemm_cases import RECIPES, gemm_case
from benchmarks.results import recorded_cases
from benchmarks.suite import Comparison, Suite

GROUPED_PEERS = ["deepgemm", "hpc_ops"]

SUITE = Suite(
    "Block-scaled GEMM",
    "`scaled_gemm` with bf16 output, cold weights and no tuning file. M is the rows of one group; the masked layout "
    "has room for 128. `fp8` has f32 scales, 1x128 by 128x128. `mx32` and `mx128` have ue8m0 scales per 32 k of each "
    "weight row, and per 32 or 128 k of each token; `mxpacked` is `mx128` after the prepack, which is not timed. Only "
    "`deepgemm_pull_362` computes those: the other peers' times are for `fp8` on the same shape. No table of shapes "
    "is shipped, so every case runs on the compiler's defaults. Its candidate plans were chosen with these shapes in "
    "view, so they are not an independent test of it. Large GEMMs vary by 2 to 4% between runs.",
    [gemm_case(name) for name in recorded_cases(f"({'|'.join(RECIPES)})/(dense|contiguous|masked)/.*")],
    [
        Comparison("FP8 dense, M <= 16", r"fp8/dense/m(1|16)_.*", ["deepgemm", "cublaslt"]),
        Comparison("FP8 dense, M = 128", r"fp8/dense/m128_.*", ["deepgemm", "cublaslt"]),
        Comparison("FP8 dense, M = 4096", r"fp8/dense/m4096_.*", ["deepgemm", "cublaslt"]),
        Comparison("FP8 contiguous", r"fp8/contiguous/.*", GROUPED_PEERS),
        Comparison("FP8 masked", r"fp8/masked/.*", GROUPED_PEERS),
        Comparison("MXFP8 32/32 contiguous", r"mx32/contiguous/.*", ["deepgemm_pull_362"]),
        Comparison("MXFP8 32/32 masked, against plain FP8", r"mx32/masked/.*", GROUPED_PEERS),
        Comparison("MXFP8 128/32 contiguous, against plain FP8", r"mx128/contiguous/.*", GROUPED_PEERS),
        Comparison("MXFP8 128/32 masked, against plain FP8", r"mx128/masked/.*", GROUPED_PEERS),
        Comparison("MXFP8 with prepacked weights, against plain FP8", r"mxpacked/.*", GROUPED_PEERS),
    ],
)
