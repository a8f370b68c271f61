import pytest

pytest.importorskip("torch")

from tests.frontend.eager import assert_fuses
from tests.frontend.functions import CASES


def pytest_generate_tests(metafunc):
    """0 stands for a dynamic number of tokens."""
    static = CASES if metafunc.config.option.exhaustive else ("rope_and_cache", "mlp", "gumbel_sample")
    metafunc.parametrize(
        ("name", "tokens"), [(name, 0) for name in CASES] + [(name, tokens) for name in static for tokens in (1, 6)]
    )


def test_agrees_with_eager(name, tokens):
    assert_fuses(*CASES[name], static=tokens)
