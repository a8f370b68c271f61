"""The spellings, messages and exit statuses of the command line, which `warpsmith` and `warpsmith-run` share."""

import shutil

import pytest

from tests.cli.tool import ROOT, warpsmith

BUNDLE = ROOT / "tests/compatibility/format1.wsb"
USAGE = "usage: warpsmith extract BUNDLE -o DIR\n"


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        ("k.wsb -o out", "out"),
        ("-o out k.wsb", "out"),
        ("k.wsb -o=out", "out"),
        ("k.wsb -o=a=b", "a=b"),
        ("k.wsb -o =out", "=out"),
        ("k.wsb -o -out", "-out"),
        ("k.wsb -o -", "-"),
        ("k.wsb -o=--out", "--out"),
        ("-o out -- -k.wsb", "out"),
        ("-o out -- --help", "out"),
        ("-o out k.wsb --", "out"),
        ("-o out -- --", "out"),
        ("-o [a,b] -", "[a,b]"),
        ("-o out inspect", "out"),
    ],
)
def test_spellings(tmp_path, words, folder):
    for name in {"k.wsb", "-k.wsb", "--help", "--", "-", "inspect"} - {folder}:
        shutil.copy(BUNDLE, tmp_path / name)
    # With this variable, getopt would by default stop at the first operand.
    warpsmith("extract", *words.split(), cwd=tmp_path, env={"POSIXLY_CORRECT": "1"})
    assert list((tmp_path / folder).glob("*.ptx"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("extract", "BUNDLE is missing"),
        ("extract a", "-o DIR is missing"),
        ("extract a b -o c", "unexpected b"),
        ("extract a -o c -- -o", "unexpected -o"),
        ("extract a -o", "-o needs a value: -o DIR"),
        ("extract -o= a", "-o needs a value: -o DIR"),
        ("extract -o -- a", "-o needs a value: -o DIR"),
        ("extract a -o b -o=b", "-o is given twice"),
        ("extract a -out", "unknown flag -out"),
        ("extract a --o b", "unknown flag --o"),
        ("extract a -5", "unknown flag -5"),
        ("extract a -:", "unknown flag -:"),
        ("extract a --=b", "unknown flag --"),
        ("extract a ---o=b", "unknown flag ---o"),
        ("extract a --version", "unknown flag --version"),
        ("extract a --\x1b", r"unknown flag --\u001b"),
        ("inspect a --js", "unknown flag --js"),
        ("inspect a -json", "unknown flag -json"),
        ("inspect a --json=", "--json takes no value"),
        ("inspect a --json=true", "--json takes no value"),
        ("inspect a --json --json", "--json is given twice"),
        ("compile a --arch --plan", "--arch needs a value: --arch LIST"),
        ("compile a --arch= sm_90a", "--arch needs a value: --arch LIST"),
        ("compile a --t 2", "unknown flag --t"),
        ("compile a b", "unexpected b"),
        ("compile --model a --tp -1", '--tp: expected a whole number from 1 to 1024, but found "-1"'),
        ("verify a --seed 1.5", '--seed: expected a whole number, but found "1.5"'),
        ("tune a -o b --up-to 0", '--up-to: expected a whole number from 1, but found "0"'),
        ("run a", "KERNEL is missing"),
        ("schema a", "unexpected a"),
    ],
)
def test_wrong_usage_is_named_and_followed_by_the_usage(words, message):
    done = warpsmith(*words.split(), status=2)
    error, usage = done.stderr.splitlines()
    assert (done.stdout, error) == ("", f"warpsmith: error: {message}")
    assert usage.startswith(f"usage: warpsmith {words.split()[0]}")


@pytest.mark.parametrize("words", ["-h", "--help", "a b --nonsense --help", "-o -h"])
def test_help_comes_before_any_fault(words):
    done = warpsmith("extract", *words.split())
    assert done.stdout.startswith(USAGE)
    assert "  -o DIR  " in done.stdout
    assert not done.stderr


def test_without_a_command():
    listing = warpsmith(status=2).stderr
    assert listing.startswith("usage: warpsmith COMMAND")
    assert {warpsmith(word).stdout for word in ("help", "-h", "--help")} == {listing}
    assert warpsmith("extr", status=2).stderr == f"warpsmith: error: unknown command extr\n\n{listing}"
    assert warpsmith("--version").stdout.startswith("warpsmith 0.")


def test_a_fault_of_the_input_has_status_1_and_no_usage(tmp_path):
    assert "usage" not in warpsmith("inspect", tmp_path / "absent.wsb", status=1).stderr
