import shutil
import sys

import pytest

from tests.wheels.machines import ROOT, Machine, wheel_in


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """Both wheels, and what pip fetches to install or build them, for the root's Python."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    (python,) = (ROOT / "build-bare-root/usr/lib").glob("python3.*")
    download = (sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--python-version", python.name[6:])
    Machine(folder).run(*download, wheel_in("dist"), "numpy", "ml_dtypes", "scikit-build-core", "cmake", "ninja")
    shutil.copy(wheel_in("dist/runtime"), folder)
    return folder
