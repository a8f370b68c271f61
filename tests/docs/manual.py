"""The code blocks of the pages that are written by hand."""

import re

import pytest

from tests.cli.tool import ROOT

PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "docs/ops/*.md")
    for path in sorted(ROOT.glob(pattern))
]


def all_blocks(page):
    """Each with its language. Output and diagrams have none."""
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [text for language, text in all_blocks(page) if language in languages]


def each_block(*languages):
    found = {f"{page}-{i}": (page, text) for page in PAGES for i, text in enumerate(blocks(page, *languages))}
    return pytest.mark.parametrize(("page", "text"), found.values(), ids=found)


def kernels(page):
    """The whole `fuse` kernels, by name."""
    named = ((re.search(r"^fuse\.kernel @(\w+)", text, re.MULTILINE), text) for text in blocks(page, "mlir"))
    return {match[1]: text for match, text in named if match}
