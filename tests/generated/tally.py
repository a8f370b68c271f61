"""Counts what a run of the generators did."""

import re
from collections import Counter, defaultdict

COLUMNS = ("agrees", "refused", "failed", "partial", "cases", "runs")


class Tally:
    """See `Outcome` for the verdicts. A kernel has a case for each size, and each variant that takes that is a run."""

    def __init__(self):
        self.generators = defaultdict(Counter)

    def add(self, kernel, verdict, output):
        """`output` is that of `verify` or `check`."""
        variants = [int(count) for count in re.findall(r"^ok .* (\d+) variants?:", output, re.MULTILINE)]
        self.generators[kernel.rpartition("_")[0]].update({verdict: 1, "cases": len(variants), "runs": sum(variants)})

    @property
    def failed(self):
        return sum(counts["failed"] for counts in self.generators.values())

    def __str__(self):
        rows = [*sorted(self.generators.items()), ("all", sum(self.generators.values(), Counter()))]
        lines = [("", *COLUMNS), *((name, *(counts[column] for column in COLUMNS)) for name, counts in rows)]
        return "\n".join(f"{name:<18}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in lines)
