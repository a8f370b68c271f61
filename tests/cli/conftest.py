import json

import pytest

from tests.cli.tool import warpsmith


@pytest.fixture
def plan(tmp_path):
    """Gives the entries by name and the report, or the message."""

    def run(config, *flags, arch="sm_90a", status=0):
        (tmp_path / "config.json").write_text(json.dumps(config, indent=1))
        done = warpsmith("compile", "--model", tmp_path, "--arch", arch, "--plan", *flags, status=status)
        return (
            done.stderr
            if status
            else ({entry["name"]: entry for entry in json.loads(done.stdout)["kernels"]}, done.stderr)
        )

    return run
