"""Writes the performance page and its plots from the result files."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks import engine, launch
from benchmarks.curves import largest_fall, plot_curves, series_of
from benchmarks.results import RECORDED, Row, peer_times, read_rows
from benchmarks.suite import Comparison, Curves, Suite
from benchmarks.svg import save_svg

INTRODUCTION = """\
# Performance

<!-- Written by `python -m benchmarks page` from benchmarks/results. Do not edit. -->

Measured on: {gpus}. Times are in microseconds a call. A ratio is the peer's time over ours, so above 1 warpsmith is
faster. `floor` is a kernel that only streams the bytes that the op must move. [Benchmarks](benchmarks.md) gives the
method and the commands.

![The ratio of every case, and the geometric mean of each group](performance.svg)
"""


@dataclass
class Table:
    comparison: Comparison
    rows: list[Row]

    def ratio(self, row: Row) -> float | None:
        times = peer_times(row)
        rivals = [times[name] for name in self.comparison.against or times.keys() - {"floor"} if name in times]
        return float(min(rivals) / row["us"]) if rivals else None

    @property
    def ratios(self) -> list[float]:
        return [ratio for row in self.rows if (ratio := self.ratio(row))]

    @property
    def against(self) -> str:
        return " or ".join(self.comparison.against) or "the best peer"


def markdown_table(header: list[str], lines: list[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))


def case_table(table: Table) -> str:
    peers = sorted({name for row in table.rows for name in peer_times(row)})
    lines = []
    for row in table.rows:
        times, ratio = peer_times(row), table.ratio(row)
        cells = [f"{times[name]:.2f}{'' if name in row['peers'] else '†'}" if name in times else "" for name in peers]
        lines.append([f"`{row['case']}`", f"{row['us']:.2f}", *cells, f"**{ratio:.2f}**" if ratio else ""])
    return markdown_table(["case", "warpsmith", *peers, f"ratio to {table.against}"], lines, 1)


def summary_table(tables: list[Table]) -> str:
    figures = (geometric_mean, min, max)
    lines = [[t.comparison.title, t.against, *(f"{figure(t.ratios):.2f}" for figure in figures)] for t in tables]
    return markdown_table(["cases", "against", "geometric mean", "worst", "best"], lines, 2)


def accuracy_section(path: Path) -> list[str]:
    if not path.exists():
        return []
    rows = json.loads(path.read_text())
    header = [
        "model",
        "tokens",
        "other experts",
        "ties broken otherwise",
        "error",
        "error, activations quantised alike",
    ]
    keys = ("model", "tokens", "other_experts", "ties_broken_otherwise", "error", "error_quantized_alike")
    about = (
        f"The relative Frobenius error of `moe_layer` against the f32 MoE blocks of `transformers` "
        f"{rows[0]['transformers']}, on the same dequantised random weights. "
        "A token whose experts differ is counted and left out of the error.\n"
    )
    return [
        "## MoE layer accuracy\n",
        about,
        markdown_table(header, [[str(row[key]) for key in keys] for row in rows], 1),
    ]


def plot(tables: list[Table], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.1 + 0.34 * len(tables)), layout="constrained")
    axes = figure.subplots()
    for line, table in enumerate(tables):
        axes.plot(table.ratios, [line] * len(table.ratios), "o", color="#4477aa", alpha=0.55, markeredgewidth=0)
        axes.plot(geometric_mean(table.ratios), line, "|", color="#cc3311", markersize=15, markeredgewidth=2.5)
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("peer's time / ours\n(dot: a case; bar: geometric mean)")
    axes.set_yticks(range(len(tables)), [f"{table.comparison.title}, against {table.against}" for table in tables])
    axes.set_ylim(len(tables) - 0.5, -0.5)
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)
    save_svg(figure, path)


def curves_section(curves: Curves, rows: list[Row], path: Path) -> list[str]:
    """Also writes the plot."""
    if not (series := series_of(curves, rows)):
        return []
    plot_curves(series, curves.axis, path)
    verdict = f"Our time never falls as {curves.axis} grows."
    if fall := largest_fall(series):
        verdict = (
            f"The largest fall of our time as {curves.axis} grows is {fall.share:.1%}, "
            f"from `{fall.before['case']}` to `{fall.after['case']}`."
        )
    return [
        f"![Our time and each peer's, and the ratio to the best, against {curves.axis}]({path.name})\n",
        f"{verdict}\n",
    ]


def case_sections(tables: list[Table], folded: bool) -> list[str]:
    sections = [part for table in tables for part in (f"### {table.comparison.title}\n", case_table(table))]
    if folded and sections:
        return ["<details><summary>Every case</summary>\n", *sections, "</details>\n"]
    return sections


def tables_of(comparisons: Sequence[Comparison], rows: list[Row]) -> list[Table]:
    tables = [Table(c, [row for row in rows if re.fullmatch(c.pattern, row["case"])]) for c in comparisons]
    return [table for table in tables if table.rows]


def launch_section(results: Path) -> str:
    rows = read_rows(results / "launch.json").values()
    lines = [[f"`{row['case']}`", *(f"{row[key]:.2f}" for key in launch.COLUMNS)] for row in rows]
    table = markdown_table(["kernel", *launch.COLUMNS.values()], lines, 1)
    return "## Time on the host\n\n" + (f"{launch.DESCRIPTION}\n{table}" if rows else "Not measured.\n")


def write_page(suites: dict[str, Suite], results: Path, docs: Path) -> None:
    tables, sections = [], []
    for name, suite in suites.items():
        rows = list(read_rows(results / f"{name}.json").values())
        sections += [f"## {suite.title}\n", f"{suite.description}\n" if rows else "Not measured.\n"]
        if suite.curves:
            sections += curves_section(suite.curves, rows, docs / f"performance-{name}.svg")
        own = tables_of(suite.comparisons, rows)
        sections += case_sections(own, suite.folded)
        tables += own
    if own := tables_of(engine.COMPARISONS, list(read_rows(results / "engine.json").values())):
        sections += ["## Inside vLLM\n", f"{engine.DESCRIPTION}\n", *case_sections(own, folded=False)]
        tables += own
    sections += accuracy_section(results / "accuracy/transformers.json")
    compared = [table for table in tables if table.ratios]
    if not compared:
        raise SystemExit(f"{results} holds no results")

    gpus = ", ".join(sorted({row["gpu"] for table in tables for row in table.rows}))
    sources = ", ".join(RECORDED["sources"].values())
    footnote = f"† Not timed in the same run, but recorded on an {RECORDED['gpu']}, from: {sources}.\n"
    page = [INTRODUCTION.format(gpus=gpus), summary_table(compared), footnote, *sections, launch_section(results)]
    (docs / "performance.md").write_text("\n".join(page))
    plot(compared, docs / "performance.svg")
