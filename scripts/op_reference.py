#!/usr/bin/env python3
"""Rewrites docs/dialects/ from the ops' ODS definitions, with the mlir-tblgen of the build folder."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs/dialects"
DIALECTS = {
    "fuse": ("What a kernel computes. [Writing a fusion](../fusions.md) shows these ops together.", ["ops.td"]),
    "tile": (
        "What one block does; see [Architecture](../architecture.md#three-dialects).",
        ["ops.td", "pipeline_ops.td"],
    ),
    "host": ("What the runtime does at a launch; see [Architecture](../architecture.md#three-dialects).", ["ops.td"]),
}
# mlir-tblgen writes for those who implement an op. These leave what someone who uses it needs.
EDITS = (
    (r"<!--.*-->\n", ""),
    (r"^### (`\S+`) \(.*\)$", r"## \1"),
    (r"^(Traits|Interfaces|Effects|Syntax):.*\n", ""),
    (r"^#### (\w+):$", r"\1:"),
    (r"^operation ::= ", ""),
    (r"(\d+)-bit signless integer", r"i\1"),
    (r"(\d+)-bit float", r"f\1"),
    (r"bfloat16 type", "bf16"),
    (r"\b(f\dE\w+) type", r"\1"),
    (r"(?<=\d|N|U) or (?=(b?f|i)\d+\w* or )", ", "),
    (r"<t[dh]>(::[\w:<>]+|MLIR Type)</t[dh]>", ""),
    (r" +$", ""),
    (r"\n{3,}", "\n\n"),
)


def tablegen(source: Path) -> str:
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    (program,) = re.findall(r"^MLIR_TBLGEN:FILEPATH=(.+)$", cache, re.MULTILINE)
    folders = (ROOT, ROOT / "build/generated", Path(program).parents[1] / "include")
    command = [program, "-gen-op-doc", *(f"-I{folder}" for folder in folders), source]
    return subprocess.check_output(command, text=True)


def page(dialect: str) -> str:
    about, sources = DIALECTS[dialect]
    text = "".join(tablegen(ROOT / "dialects" / dialect / source) for source in sources)
    for pattern, replacement in EDITS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    notice = f"<!-- Written by scripts/op_reference.py from dialects/{dialect}. Do not edit. -->"
    return f"# The `{dialect}` dialect\n\n{notice}\n\n{about}\n\n{text.strip()}\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in DIALECTS:
        (FOLDER / f"{name}.md").write_text(page(name))
