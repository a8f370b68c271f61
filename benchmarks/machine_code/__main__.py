"""Writes the pages of machine code in docs/. It fails if a variant spills or lacks its MMA."""

from benchmarks.machine_code import sm100, sm120
from tests.cli.tool import ROOT

for name, page in ("sm100", sm100.page), ("sm120", sm120.page):
    (ROOT / f"docs/{name}-machine-code.md").write_text(page())
