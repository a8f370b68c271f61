from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random

from benchmarks.experts import BLOCK
from benchmarks.gemm_cases import gemm_case, shape_of
from benchmarks.layer_cases import layer_case, layer_spec
from benchmarks.results import recorded_cases
from benchmarks.suite import Case, Comparison, Suite
from benchmarks.suites.formats import product_case
from benchmarks.suites.moe import MODELS
from benchmarks.suites.route import SOFTMAX

# Change a seed after every refit of the cost model for its cases.
SEED, FORMAT_SEED = 2027, 2028

MATRICES = 6
WIDTHS = range(1024, 12288 + 1, BLOCK)
DEPTHS = range(1024, 8192 + 1, BLOCK)
ROW_BANDS = ((1, 32), (33, 192), (193, 1023), (1024, 3071), (3072, 8192))

FORMATS = ("bf16", "int4g128", "mxfp4", "nvfp4", "mxfp4_fp8")
MATRICES_OF_FORMAT = 2
FORMAT_ROW_BANDS = ((1, 16), (17, 128), (129, 1023), (1024, 8192))

LAYERS = 3
EXPERTS = (32, 64, 96, 128, 160, 192, 256)
TOP_K = (4, 6, 8, 10)
HIDDEN = range(2048, 7168 + 1, 4 * BLOCK)
INTERMEDIATE = range(256, 1536 + 1, BLOCK)
LARGEST_LAYER_BYTES = 3 << 30
TOKEN_BANDS = ((1, 4), (5, 128), (129, 1023), (1024, 4095), (4096, 8192))


def draw_sizes(random: Random, bands: Sequence[tuple[int, int]]) -> list[int]:
    """One from each band, evenly on a log scale."""
    return [round(math.exp(random.uniform(math.log(low), math.log(high)))) for low, high in bands]


def dense_cases(random: Random) -> Iterator[Case]:
    known = {(shape.n, shape.k) for shape in map(shape_of, recorded_cases("fp8/.*"))}
    unseen = [sizes for sizes in itertools.product(WIDTHS, DEPTHS) if sizes not in known]
    for n, k in random.sample(unseen, MATRICES):
        yield from (gemm_case(f"fp8/fresh/m{m}_n{n}_k{k}") for m in draw_sizes(random, ROW_BANDS))


def layer_cases(random: Random) -> Iterator[Case]:
    known = {(spec["hidden"], spec["intermediate"]) for spec in MODELS.values()}
    unseen = [
        (experts, top_k, hidden, intermediate)
        for experts, top_k, hidden, intermediate in itertools.product(EXPERTS, TOP_K, HIDDEN, INTERMEDIATE)
        if (hidden, intermediate) not in known and 3 * experts * hidden * intermediate <= LARGEST_LAYER_BYTES
    ]
    for experts, top_k, hidden, intermediate in random.sample(unseen, LAYERS):
        spec = layer_spec(SOFTMAX | {"experts": experts, "top_k": top_k}, hidden, intermediate)
        for tokens in draw_sizes(random, TOKEN_BANDS):
            yield layer_case(f"moe/fresh/e{experts}_k{top_k}_h{hidden}_i{intermediate}_t{tokens}", spec, tokens)


def format_cases(random: Random) -> Iterator[Case]:
    for form in FORMATS:
        for n, k in random.sample(list(itertools.product(WIDTHS, DEPTHS)), MATRICES_OF_FORMAT):
            yield from (product_case(f"{form}/fresh/m{m}_n{n}_k{k}") for m in draw_sizes(random, FORMAT_ROW_BANDS))


def draw_cases(seed: int, format_seed: int = FORMAT_SEED) -> list[Case]:
    random = Random(seed)
    return [*dense_cases(random), *layer_cases(random), *format_cases(Random(format_seed))]


SUITE = Suite(
    "Fresh sizes",
    f"Dense GEMMs and FP8 layers whose sizes were drawn from the seeds {SEED} and {FORMAT_SEED}, so the cost model was "
    "not fitted to them. A layer takes the top K of E experts of H by I, by softmax. Only peers timed in the same run "
    "count here.",
    draw_cases(SEED),
    [
        Comparison("Fresh dense FP8", r"fp8/fresh/.*"),
        Comparison("Fresh FP8 layers", r"moe/fresh/.*"),
        Comparison("Fresh dense bf16", r"bf16/fresh/.*"),
        Comparison("Fresh dense 4-bit", r"(int4g128|mxfp4|nvfp4)/fresh/.*"),
        Comparison("Fresh dense MXFP4 under FP8", r"mxfp4_fp8/fresh/.*"),
    ],
    folded=True,
)
