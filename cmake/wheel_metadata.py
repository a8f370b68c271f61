"""What differs in the metadata of the two wheels. pyproject.toml names this module as a provider."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

RUNTIME = ["apache-tvm-ffi>=0.1.2,<0.2"]
# For ptxas. A narrower range would clash with the servers, which pin the release that their torch was built with.
COMPILER = ["nvidia-cuda-nvcc>=13,<14"]


def dynamic_metadata(settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, Any]:
    (version,) = re.findall(r"project\(warpsmith VERSION ([0-9.]+)", Path("CMakeLists.txt").read_text())
    if settings["compiler"]:
        return {"version": version, "dependencies": RUNTIME + COMPILER}
    # The wheels hold the same files, so they share a name: pip then replaces one with the other.
    return {"version": f"{version}+runtime", "dependencies": RUNTIME}
