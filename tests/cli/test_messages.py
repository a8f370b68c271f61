"""What a message shows of the source: for a .mlir file, the line that it is about."""

import pytest
import warpsmith as package

from tests.cli.tool import warpsmith

ROW = "tensor<?x8xf32>"
BAD_PIN = """fuse.kernel @other(%x: tensor<?x8xf32>) -> (y: tensor<?x8xf32>) attributes {schedule = {run = 0}} {
  fuse.return %x : tensor<?x8xf32>
}
"""


def kernel_with(*lines):
    return "\n".join([f"fuse.kernel @k(%x: {ROW}) -> (y: {ROW}) {{", *lines, f"  fuse.return %y : {ROW}", "}"])


def messages(text, *flags):
    return warpsmith("compile", "-", "--arch", "sm_90a", "--emit", "ptx", *flags, input=text, status=1).stderr.split(
        "\n"
    )


def test_an_error_and_its_note_each_show_their_line():
    first, second = f"  %y = arith.negf %x : {ROW}", f"\t%y = math.absf %x : {ROW}"
    assert messages(kernel_with(first, second)) == [
        *("-:3:2: redefinition of SSA value '%y'", second.replace("\t", " "), " ^"),
        *("-:2:3: note: previously defined here", first, "  ^", ""),
    ]


def test_so_does_an_error_from_any_job():
    text = kernel_with(f"  %y = arith.negf %x : {ROW}") + "\n" + BAD_PIN
    message, line, caret, _ = messages(text, "--jobs", 2)
    assert message.startswith("-:5:1: schedule.run must be")
    assert (line, caret) == (text.splitlines()[4], "^")


def test_a_long_line_is_cut_and_control_characters_are_blanked():
    _, line, caret, _ = messages(kernel_with(" " * 1000 + f"%y = arith.negf %z : {ROW} // \x1b[2J" + "é" * 1000))
    assert line[caret.index("^") :].startswith("%z")
    assert len(line) < 400
    assert "\x1b" not in line


def test_a_spec_pasted_with_its_fence_is_told_so():
    assert "1:1: expected JSON without the Markdown fence" in messages('```json\n{"kernels": []}\n```')[0]


def test_python_passes_it_on_from_a_file_in_any_encoding(tmp_path):
    (tmp_path / "k.mlir").write_text(kernel_with(f"  %y = arith.negf %z : {ROW}"), "utf-16", newline="\r\n")
    with pytest.raises(package.CompileError, match=r"k\.mlir:2:19: .*\n  %y = arith\.negf %z .*>\n {18}\^"):
        package.compile(tmp_path / "k.mlir", "sm_90a")
