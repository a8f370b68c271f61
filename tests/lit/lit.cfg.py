import os
from pathlib import Path

import lit.formats

here = Path(__file__).parent
build = Path(lit_config.params.get("build", here.parents[1] / "build"))
llvm = lit_config.params.get("llvm", "/usr/lib/llvm-22/bin")

config.name = "warpsmith"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "tests" / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm, config.environment["PATH"]])
# The checkout's path may hold spaces.
config.substitutions.append(("%s", '"%s"'))
