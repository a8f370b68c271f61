"""The report on a bundle. Each kernel runs in processes of its own, so a fault or a hang spoils no other's lines."""

import argparse
import hashlib
import importlib.util
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator

import warpsmith
from warpsmith._compile import find_compiler, find_program

PRODUCTS = ("scaled_gemm", "gemm", "moe_layer")


def line(verdict: str, kernel: str, text: str) -> str:
    """As `warpsmith-run check` prints them."""
    return f"{verdict:<6} {kernel:<28} {text}"


def _header(bundle: warpsmith.Bundle, device: str) -> Iterator[str]:
    archs = sorted({variant.arch for kernel in bundle.values() for variant in kernel.variants})
    digest = hashlib.sha256(bundle.path.read_bytes()).hexdigest()[:16]
    yield f"warpsmith {warpsmith.__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield f"{bundle.path.name}: {len(bundle)} kernels for {', '.join(archs)}, SHA-256 {digest}"
    if device != "sim" and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version,power.limit", "--format=csv,noheader"]
        yield from sorted(set(subprocess.run(query, capture_output=True, text=True).stdout.splitlines()))


def _case_command(options: argparse.Namespace) -> list[str] | None:
    """What compares a kernel with the reference interpreter, if anything here can."""
    if options.cases is None:
        compiler = find_compiler()
        return [compiler, "verify", options.path] if compiler else None
    runner = find_program("warpsmith-run")
    if runner is None:
        raise warpsmith.ArgumentError("warpsmith-run, which runs the cases, is not beside the package or on the PATH")
    return [runner, "check", options.path, options.cases]


def _output_of(command: list[str], kernel: str, timeout: float) -> list[str]:
    """A command that fails has a FAILED line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = process.communicate()[0], f"no end after {timeout:g} s"
    lines = output.splitlines()
    if process.returncode != 0 and not any(each.startswith("FAILED") for each in lines):
        lines.append(line("FAILED", kernel, errors.strip() or f"its process ended with status {process.returncode}"))
    return lines


def _commands(kernel: warpsmith.Kernel, cases: list[str] | None, options: argparse.Namespace) -> Iterator[list[str]]:
    if cases:
        yield [*cases, "--kernel", kernel.name, "--device", options.device]
    if kernel.spec and kernel.spec["op"] in PRODUCTS and importlib.util.find_spec("torch"):
        worker = [sys.executable, "-m", "warpsmith.selftest._products"]
        yield [*worker, options.path, kernel.name, options.device, *map(str, options.tokens)]


def run(options: argparse.Namespace) -> bool:
    """Returns whether every kernel for this GPU was checked and is right."""
    bundle, cases = warpsmith.load(options.path), _case_command(options)
    bundle.prepare(options.device)
    print(*_header(bundle, options.device), sep="\n")
    if not importlib.util.find_spec("torch"):
        print("torch is not installed, so nothing is timed")
    said, names = set[str](), dict[str, list[str]](right=[], wrong=[], unchecked=[])
    for kernel in bundle.values():
        try:
            kernel.prepare(options.device)
        except warpsmith.WrongGpuError:
            print(line("skip", kernel.name, "it is for another GPU"))
            continue
        verdicts = set()
        for command in _commands(kernel, cases, options):
            for text in _output_of(command, kernel.name, options.timeout):
                verdicts.add(text.partition(" ")[0])
                # Each process names the device, and `verify` counts its cases.
                if text not in said and "cases agree" not in text:
                    print(text, flush=True)
                said.add(text)
        names["wrong" if "FAILED" in verdicts else "right" if "ok" in verdicts else "unchecked"].append(kernel.name)

    print(f"\n{len(names['right'])} of {sum(map(len, names.values()))} kernels are right.")
    if names["wrong"]:
        print(f"WRONG: {', '.join(names['wrong'])}")
    if names["unchecked"]:
        print(f"NOT CHECKED: {', '.join(names['unchecked'])}")
    if names["unchecked"] and not cases:
        print("Where the compiler is, run `warpsmith verify BUNDLE --save CASES`, and name that folder here.")
    return not names["wrong"] and not names["unchecked"]
