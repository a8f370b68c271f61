import pytest

pytest.importorskip("torch")

from tests.frontend.eager import assert_fuses
from tests.frontend.functions import CASES


@pytest.mark.parametrize("name", CASES)
def test_dynamic_tokens(name):
    assert_fuses(*CASES[name])


@pytest.mark.parametrize("tokens", [1, 6])
@pytest.mark.parametrize("name", CASES)
def test_static_tokens(name, tokens, pytestconfig):
    if not pytestconfig.option.exhaustive and name not in ("rope_and_cache", "mlp", "gumbel_sample"):
        pytest.skip("needs --exhaustive")
    assert_fuses(*CASES[name], static=tokens)
