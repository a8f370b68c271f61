"""What the wheels of `make wheels` hold, and what they ask of a system."""

import io
import re
import sys
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from tests.wheels.machines import Machine, wheel_in

SYSTEM = re.compile(r"libc\.so\.6|libm\.so\.6|ld-linux.*|libstdc\+\+\.so\.6|libgcc_s\.so\.1")
# Those of RHEL 9, which are older than Ubuntu 22.04's.
NEWEST = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
RUNTIME_NOTICES = {"abseil", "dlpack", "flatbuffers", "nlohmann-json", "tvm-ffi", "xxhash"}
both = pytest.mark.parametrize("folder", ["dist", "dist/runtime"])


def files_of(folder):
    with zipfile.ZipFile(wheel_in(folder)) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}


@pytest.mark.parametrize(("folder", "limit"), [("dist", 100_000_000), ("dist/runtime", 5_000_000)])
def test_size(folder, limit):
    assert wheel_in(folder).stat().st_size < limit


@both
def test_auditwheel_agrees_with_the_tag(folder, tmp_path):
    tag = re.fullmatch(r"warpsmith-[^-]+-cp310-abi3-(manylinux_2_34_\w+)\.whl", wheel_in(folder).name)[1]
    report = Machine(tmp_path).run(sys.executable, "-m", "auditwheel", "show", wheel_in(folder))
    assert f'consistent with the following platform tag: "{tag}"' in " ".join(report.split())


@both
def test_only_an_old_libc_and_libstdcxx_are_needed(folder):
    files = files_of(folder)
    shipped = {name.rpartition("/")[2] for name in files}
    binaries = {name: ELFFile(io.BytesIO(data)) for name, data in files.items() if data.startswith(b"\x7fELF")}
    assert "warpsmith/bin/warpsmith-run" in binaries
    for name, elf in binaries.items():
        for tag in elf.get_section_by_name(".dynamic").iter_tags():
            if tag.entry.d_tag == "DT_NEEDED":
                assert SYSTEM.fullmatch(tag.needed) or tag.needed in shipped, name
            if tag.entry.d_tag in ("DT_RPATH", "DT_RUNPATH"):
                paths = getattr(tag, tag.entry.d_tag[3:].lower()).split(":")
                assert all(path.startswith("$ORIGIN") for path in paths), name
        for section in elf.iter_sections("SHT_GNU_verneed"):
            for _, versions in section.iter_versions():
                for family, number in (version.name.rsplit("_", 1) for version in versions):
                    assert family not in NEWEST or tuple(map(int, number.split("."))) <= NEWEST[family], name


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("dist", RUNTIME_NOTICES | {"llvm", "pcre2", "zlib", "zstd"}), ("dist/runtime", RUNTIME_NOTICES)],
)
def test_notices(folder, expected):
    files = files_of(folder)
    assert all("/libabsl_" in name for name in files if ".libs/" in name), "auditwheel added a library with no notice"
    notices = {name: text for name, text in files.items() if name.startswith("warpsmith/share/licenses/")}
    assert {name.split("/")[3] for name, text in notices.items() if b"copyright" in text.lower()} == expected


@pytest.mark.parametrize(("folder", "has_compiler"), [("dist", True), ("dist/runtime", False)])
def test_the_version_says_whether_the_compiler_is_there(folder, has_compiler):
    files = files_of(folder)
    (metadata,) = (text for name, text in files.items() if name.endswith("/METADATA"))
    assert ("+runtime" not in wheel_in(folder).name) == has_compiler
    assert ("warpsmith/bin/warpsmith" in files) == has_compiler
    assert (b"Requires-Dist: nvidia-cuda-nvcc" in metadata) == has_compiler
