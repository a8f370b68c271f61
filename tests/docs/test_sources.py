"""The manual's specs, kernels and C compile, and its listings and excerpts are still true."""

import json
import re
import subprocess

from tests.cli.tool import COMPILER, EXAMPLES, ROOT, warpsmith, write_spec
from tests.docs.manual import PAGES, all_blocks, each_block, kernels

C_DECLARATIONS = """
#include <inttypes.h>
#include <stdio.h>
#include <warpsmith.h>
extern const warpsmith_kernel* kernel;
extern warpsmith_value arguments[];
extern warpsmith_launch_options options;
extern DLTensor x;
extern size_t index, count, argument_count;
extern int32_t gpu, rank, world;
extern void *stream, *multicast, **peers;
"""


def test_every_language_has_a_test():
    languages = {language for page in PAGES for language, _ in all_blocks(page)}
    assert languages <= {"", "sh", "python", "json", "mlir", "c", "cpp", "tablegen"}


@each_block("json")
def test_json(page, text, tmp_path):
    found = json.loads(text)
    if "model_types" in found:
        parts = "".join((ROOT / f"kernels_spec/families/{name}.json").read_text() for name in found["include"])
        assert [key for key in found.keys() - {"model_types", "include"} if key not in parts] == []
        return
    flags = ["--arch", "sm_120a" if "sm120" in page else "sm_90a", "--emit", "tile"]
    entries = found.get("kernels", [found])
    if "format" in found:
        (tmp_path / "tuning.json").write_text(text)
        flags += ["--tuning", tmp_path / "tuning.json"]
        entries = [{"name": "k", **entry["spec"]} for entry in entries]
    done = warpsmith("compile", write_spec(tmp_path, *entries), *flags)
    assert (done.stderr, done.stdout.count("host.program")) == ("", len(entries))


@each_block("mlir")
def test_mlir(page, text, tmp_path):
    """A block that is no kernel is shortened from what the page's own kernel, or an example, compiles to."""
    source = tmp_path / "k.mlir"
    if text in kernels(page).values():
        source.write_text(text)
        assert "tile.kernel" in warpsmith("compile", source, "--arch", "sm_90a", "--emit", "tile").stdout
        return
    source.write_text(next(iter(kernels(page).values())))
    printed = "".join(
        warpsmith("compile", source, "--arch", "sm_90a", "--emit", level).stdout for level in ("tile", "llvm")
    )
    passes = "--outline-stages", "--choose-schedules", "--tile-kernels", "--join-stages"
    printed += subprocess.check_output(
        [COMPILER.with_name("warpsmith-opt"), EXAMPLES / "class_sums.mlir", *passes], text=True
    )
    names = set(re.findall(r"\b(?:fuse|tile|host|llvm|nvvm)\.\w+", text))
    assert names
    assert {name for name in names if name not in printed} == set()


@each_block("c")
def test_c(page, text):
    command = ["clang-22", "-std=c11", "-Werror", "-fsyntax-only", f"-I{ROOT}/runtime/include", "-xc", "-"]
    subprocess.run(command, input=f"{C_DECLARATIONS}void example(void) {{\n{text}}}", text=True, check=True)


@each_block("cpp", "tablegen")
def test_excerpt(page, text):
    for line in filter(None, map(str.strip, text.splitlines())):
        command = ["git", "grep", "-qF", "-e", line, "--", "*.cpp", "*.td"]
        assert subprocess.run(command, cwd=ROOT).returncode == 0, line
