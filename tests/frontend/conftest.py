import pytest


@pytest.fixture(autouse=True)
def _without_cubins(request, monkeypatch):
    """The simulator runs the PTX, and ptxas would take most of the time."""
    if not request.node.originalname.endswith("_seconds"):
        monkeypatch.setenv("WARPSMITH_PTXAS", "none")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "frontend":
            item.add_marker(pytest.mark.filterwarnings("ignore:(?s).*(ptxas was not found|cut a stage)"))
