import re
from collections import Counter

import numpy as np
import pytest

from benchmarks.layer_cases import zipf_logits
from benchmarks.results import recorded_cases
from benchmarks.suite import all_suites
from benchmarks.suites import fresh, moe
from tests.kernels.route_oracle import route

SUITES = all_suites()


def names(cases):
    return [case.name for case in cases]


def test_every_recorded_gemm_and_layer_is_in_one_suite():
    counts = Counter(name for suite in SUITES.values() for name in names(suite.cases))
    assert set(counts.values()) == {1}
    assert set(recorded_cases("(fp8|moe)/.*")) <= set(counts)


@pytest.mark.parametrize("suite", ["sweep", "moe", "fresh"])
def test_every_case_is_in_one_band(suite):
    for name in names(SUITES[suite].cases):
        assert sum(bool(re.fullmatch(band.pattern, name)) for band in SUITES[suite].comparisons) == 1, name


def test_the_seeds_alone_choose_the_fresh_cases():
    assert names(fresh.draw_cases(1)) == names(fresh.draw_cases(1)) != names(fresh.draw_cases(2))
    assert names(fresh.draw_cases(1, 1)) != names(fresh.draw_cases(1, 2))
    ops = Counter(spec["op"] for spec in {str(case.spec): case.spec for case in fresh.draw_cases(1)}.values())
    assert ops == {"scaled_gemm": 6, "gemm": 10, "moe_layer": 3}


@pytest.mark.parametrize("model", moe.MODELS)
def test_skewed_logits_give_an_exponent_of_one(model):
    router = moe.MODELS[model]["route"]
    bias = 0.001 * np.random.default_rng(0).standard_normal(router["experts"])
    _, ids, _ = route(router, zipf_logits(router, 4096), bias)
    counts = np.sort(np.bincount(ids.ravel()))[::-1]
    # A token takes an expert only once, which flattens the first ranks.
    ranks = np.arange(4, router["experts"] // 2)
    assert np.polyfit(np.log(ranks + 1), np.log(counts[ranks]), 1)[0] == pytest.approx(-1, abs=0.15)
