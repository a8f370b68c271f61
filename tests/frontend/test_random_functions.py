import pytest

torch = pytest.importorskip("torch")
import warpsmith  # noqa: E402

from tests.frontend.eager import assert_agrees  # noqa: E402
from tests.frontend.random_functions import TOKENS, RandomFunction  # noqa: E402


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(400 if metafunc.config.option.exhaustive else 12))


def dynamic_shapes(drawn):
    tokens = torch.export.Dim("tokens")
    sizes = [list(enumerate(each.shape)) for each in drawn.make(TOKENS)]
    return [
        {dim: size // TOKENS * tokens if size > TOKENS else tokens for dim, size in own if size % TOKENS == 0}
        for own in sizes
    ]


def test_agrees_with_eager(seed):
    drawn = RandomFunction(seed, steps=10)
    print(drawn.source)
    is_static = seed % 4 == 0
    fused = warpsmith.fuse(
        drawn.function, *drawn.make(TOKENS), dynamic_shapes=None if is_static else dynamic_shapes(drawn)
    )
    for tokens in [TOKENS] if is_static else (1, 6):
        arguments = drawn.make(tokens)
        for got, want, variable in zip(fused(*arguments), drawn.function(*arguments), drawn.results, strict=True):
            if variable.precision:
                assert_agrees(got, want, variable.precision)
            else:
                torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
