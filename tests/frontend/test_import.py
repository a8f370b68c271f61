import subprocess
import sys
from pathlib import Path

import warpsmith

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import warpsmith
assert "warpsmith.frontend" not in sys.modules
warpsmith.fuse(abs)
"""


def test_only_fuse_needs_pytorch():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH], cwd=Path(warpsmith.__file__).parents[1], capture_output=True, text=True
    )
    assert done.stderr.endswith("CompileError: fuse needs PyTorch 2.11 or later\n")
