"""Time against size: its plot, and where it falls."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.results import Row, peer_times
from benchmarks.suite import Curves
from benchmarks.svg import save_svg

OURS = "#cc3311"
PEERS = ("#4477aa", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#999999")

Series = dict[int, Row]
"""Rows by their size, in rising order."""


@dataclass
class Fall:
    before: Row
    after: Row

    @property
    def share(self) -> float:
        return float(1 - self.after["us"] / self.before["us"])


def series_of(curves: Curves, rows: list[Row]) -> dict[str, Series]:
    found: dict[str, Series] = {}
    for row in rows:
        if match := re.fullmatch(curves.pattern, row["case"]):
            found.setdefault(match["series"], {})[int(match["size"])] = row
    return {name: dict(sorted(series.items())) for name, series in found.items()}


def largest_fall(all_series: dict[str, Series]) -> Fall | None:
    """Between any two sizes, since small falls between neighbours can add up."""
    pairs = (Fall(*pair) for series in all_series.values() for pair in itertools.combinations(series.values(), 2))
    return max((fall for fall in pairs if fall.share > 0), key=lambda fall: fall.share, default=None)


def plot_curves(all_series: dict[str, Series], axis: str, path: Path) -> None:
    from matplotlib.figure import Figure

    peers = sorted({name for series in all_series.values() for row in series.values() for name in peer_times(row)})
    colors = dict(zip(peers, itertools.cycle(PEERS)))
    figure = Figure(figsize=(4.5 * len(all_series), 4.8), layout="constrained")
    grid = figure.subplots(2, len(all_series), sharex="col", sharey="row", squeeze=False, height_ratios=(5, 2))
    for (name, series), times, ratios in zip(all_series.items(), *grid, strict=True):
        _plot_times(times, series, colors)
        _plot_ratios(ratios, series)
        times.set_title(name)
        ratios.set_xlabel(axis)
    for axes in grid.flat:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].set_ylabel("microseconds")
    grid[1, 0].set_ylabel("best peer / ours")
    grid[0, 0].legend(frameon=False)
    save_svg(figure, path)


def _plot_times(axes: Any, series: Series, colors: dict[str, str]) -> None:
    axes.plot(list(series), [row["us"] for row in series.values()], ".-", color=OURS, label="warpsmith", zorder=3)
    for peer, color in colors.items():
        points = {size: times[peer] for size, row in series.items() if peer in (times := peer_times(row))}
        axes.plot(list(points), list(points.values()), ".-", color=color, label=peer, linewidth=1, markersize=4)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")


def _plot_ratios(axes: Any, series: Series) -> None:
    points = {size: min(times.values()) / row["us"] for size, row in series.items() if (times := peer_times(row))}
    axes.axhline(1, color="#555555", linewidth=1)
    axes.plot(list(points), list(points.values()), ".-", color=OURS)
