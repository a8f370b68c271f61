"""Options and fixtures that choose where kernels run. See tests/kernels/harness.py."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.kernels")


def pytest_addoption(parser):
    group = parser.getgroup("warpsmith")
    group.addoption(
        "--device",
        choices=("sim", "cuda", "none"),
        default="sim",
        help="where kernels run; `none` only compiles their bundles into --bundles",
    )
    group.addoption("--bundles", type=Path, help="a folder that `--device none` fills, for a host with no compiler")
    group.addoption("--exhaustive", action="store_true", help="take all combinations where a test samples them")
    group.addoption("--ptx-only", action="store_true", help="ignore cubins, so that the driver compiles the PTX")


def pytest_configure(config):
    if config.option.device == "none" and not config.option.bundles:
        raise pytest.UsageError("--device none needs --bundles DIR")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and item.config.option.device == "sim":
        pytest.skip("needs --device cuda")


@pytest.fixture(scope="session")
def device(pytestconfig, tmp_path_factory):
    from tests.kernels.bundle_folder import BundleFolder
    from tests.kernels.harness import Device

    option = pytestconfig.option
    folder = option.bundles or tmp_path_factory.mktemp("bundles")
    prebuilt = bool(option.bundles) and option.device != "none"
    ptx_only = option.ptx_only or option.device == "sim"
    return Device(option.device, BundleFolder(folder, prebuilt=prebuilt, ptx_only=ptx_only))
