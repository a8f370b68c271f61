import pytest

from benchmarks.page import write_page
from benchmarks.results import RECORDED, write_rows
from benchmarks.suite import all_suites


def row(m, us, gpu="another card", **peers):
    return {"case": f"fp8/sweep/m{m}_n5120_k2048", "gpu": gpu, "us": us, "peers": peers}


@pytest.fixture
def page(tmp_path):
    def render(*rows):
        write_rows(tmp_path / "sweep.json", list(rows))
        write_page(all_suites(), tmp_path, tmp_path)
        return (tmp_path / "performance.md").read_text()

    return render


def test_a_band_is_held_against_the_best_peer_of_each_case(page):
    text = page(row(1, 2.0, one=1.0, other=9.0), row(8, 2.0, one=20.0, other=16.0, floor=0.1))
    assert "| FP8 sweep, M up to 32 | the best peer | 2.00 | 0.50 | 8.00 |" in text


def test_recorded_peers_count_on_the_same_card(page):
    timed = row(1, 1.0, RECORDED["gpu"], deepgemm=100.0)
    assert f"**{RECORDED['us'][timed['case']]['cutlass']:.2f}**" in page(timed)


def test_the_largest_fall_spans_several_sizes(page):
    text = page(row(24, 8.0, one=1.0), row(1, 10.0), row(8, 9.0), row(32, 11.0))
    assert "is 20.0%, from `fp8/sweep/m1_n5120_k2048` to `fp8/sweep/m24_n5120_k2048`" in text
    assert "never falls" in page(row(1, 1.0, one=1.0), row(8, 1.0))


def test_only_suites_with_results_are_plotted(page, tmp_path):
    text = page(row(1, 1.0, one=1.0))
    assert "## MoE layer\n\nNot measured." in text
    assert "(performance-sweep.svg)" in text
    assert {path.name for path in tmp_path.glob("*.svg")} == {"performance.svg", "performance-sweep.svg"}
