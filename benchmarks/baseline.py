"""Holds the current bundles against an earlier release's, on the same tensors in the same run."""

from __future__ import annotations

from collections.abc import Callable
from statistics import geometric_mean, mean

from benchmarks.suite import Call


class Speedups:
    """The baseline's time over the current one, for each case of a suite."""

    def __init__(self) -> None:
        self._ratios: dict[str, float] = {}

    def measure(self, case: str, current: Call, baseline: Call, time: Callable[[Call], float | str]) -> str:
        """Times the baseline around the current kernel, so that a drifting clock favours neither. Returns a line."""
        times = [time(kernel) for kernel in (baseline, current, current, baseline)]
        numbers = [us for us in times if isinstance(us, float)]
        if numbers != times:
            return f"no ratio to the baseline: {times}"
        before, now = mean(numbers[::3]), mean(numbers[1:3])
        self._ratios[case] = before / now
        return f"baseline {before:.2f} us / current {now:.2f} us = {before / now:.3f}"

    def summary(self) -> str:
        if not self._ratios:
            return "no case has a ratio to the baseline"
        worst = min(self._ratios, key=self._ratios.__getitem__)
        return (
            f"baseline / current over {len(self._ratios)} cases: geometric mean "
            f"{geometric_mean(self._ratios.values()):.3f}, worst {self._ratios[worst]:.3f} at {worst}"
        )
