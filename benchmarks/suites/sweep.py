from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from benchmarks.gemm_cases import gemm_case
from benchmarks.results import recorded_cases
from benchmarks.suite import Arguments, Call, Case, Comparison, Curves, Suite, Workload

OPTION_SIZES = [f"m{m}_n5120_k2048" for m in (8, 96, 512, 3000)] + [f"m{m}_n2304_k4096" for m in (32, 256, 1024, 8192)]
OPTIONS: dict[str, Callable[[Arguments], Arguments]] = {
    "row_major": lambda tensors: {"a_scale": tensors["a_scale"].contiguous()},
    "pdl": lambda tensors: {"pdl": True},
}


def prepare_option(case: Case, option: str, plain: Call) -> Workload:
    """The timed call has some arguments replaced, and its peer is the same kernel without that."""
    workload = case.prepare()
    changes = OPTIONS[option](workload.copies[0])

    def changed(kernel: Call) -> Call:
        return lambda **tensors: kernel(**tensors | changes)

    return dataclasses.replace(workload, wrap=changed, peers={"plain": plain})


def option_case(option: str, sizes: str) -> Case:
    case = gemm_case(f"fp8/{option}/{sizes}")
    return Case(case.name, case.spec, functools.partial(prepare_option, case, option), [case.spec])


SUITE = Suite(
    "Dense FP8 at every M",
    "Dense `scaled_gemm` with f32 scales of 1x128 by 128x128, bf16 output, cold weights and no tuning file. `a_scale` "
    "is MN-major and calls do not overlap. `row_major` and `pdl` each change one of the two, and `plain` is our own "
    "time without the change.",
    [
        *map(gemm_case, recorded_cases("fp8/sweep/.*")),
        *(option_case(option, sizes) for option in OPTIONS for sizes in OPTION_SIZES),
    ],
    [
        Comparison("FP8 sweep, M up to 32", r"fp8/sweep/m(1|8|24|32)_.*"),
        Comparison("FP8 sweep, M from 48 to 768", r"fp8/sweep/m(48|64|96|\d{3})_.*"),
        Comparison("FP8 sweep, M from 1024", r"fp8/sweep/m\d{4}_.*"),
        Comparison("FP8 dense with row-major scales", r"fp8/row_major/.*", ["plain"]),
        Comparison("FP8 dense with PDL", r"fp8/pdl/.*", ["plain"]),
    ],
    Curves(r"fp8/sweep/m(?P<size>\d+)_(?P<series>.*)", "M"),
    folded=True,
)
