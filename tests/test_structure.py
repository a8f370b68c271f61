"""Holds the sources and the docs to what docs/architecture.md says of them."""

import ast
import graphlib
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def tracked(*patterns):
    names = subprocess.check_output(["git", "ls-files", *patterns], cwd=ROOT, text=True).splitlines()
    assert names
    return [ROOT / name for name in names]


def test_neither_the_lowering_nor_the_runtime_core_names_a_spec_op():
    recipes = "".join(path.read_text() for path in tracked("kernels_spec/recipes/*.cpp"))
    ops = set(re.findall(r'\.op = "(\w+)"', recipes))
    assert {"moe_route", "scaled_gemm"} <= ops
    named = re.compile(rf"\b({'|'.join(ops)})\b")
    sources = tracked("lowering", "dialects", "runtime/core", "runtime/api", "runtime/driver")
    assert {path.name: found for path in sources if (found := named.findall(path.read_text()))} == {}


def imports_of(source, modules):
    """Those in functions and under TYPE_CHECKING too. `from package import module` depends on the module alone."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for name in (f"{node.module}.{each.name}" for each in node.names):
                yield name if name in modules else node.module


def test_no_python_module_imports_itself_through_others():
    paths = {
        ".".join(path.relative_to(ROOT / "runtime/python").with_suffix("").parts).removesuffix(".__init__"): path
        for path in tracked("runtime/python/*.py", "runtime/python/*.pyi")
    }
    graph = {name: paths.keys() & imports_of(path.read_text(), paths) for name, path in paths.items()}
    assert "warpsmith._torch" in graph["warpsmith._kernel"]
    # The CycleError names the circle.
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("page", tracked("*.md"), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
