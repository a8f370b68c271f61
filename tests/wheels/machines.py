"""Runs commands on this machine, or in a root that has only Python, git and apt, and no network."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass
class Machine:
    """Commands start in `folder`, which has the same path inside the root."""

    folder: Path
    prefix: tuple = ()

    def run(self, *command, status=0):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = list(map(str, [*self.prefix, *command]))
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=3000)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


def bare_machine(folder, wheelhouse, *mounts):
    """pip finds only `wheelhouse`. `mounts` are pairs of a path here and one there."""
    sandbox = ["bwrap", "--unshare-all", "--uid", "0", "--die-with-parent", "--ro-bind", ROOT / "build-bare-root", "/"]
    sandbox += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", folder, folder, "--chdir", folder]
    for here, there in [(wheelhouse, "/tmp/wheelhouse"), *mounts]:
        sandbox += ["--ro-bind", here, there]
    variables = ["PATH=/usr/bin:/bin", "HOME=/tmp", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/tmp/wheelhouse"]
    return Machine(folder, (*sandbox, "env", "-i", *variables))


def wheel_in(folder):
    (wheel,) = (ROOT / folder).glob("warpsmith-*.whl")
    return wheel
