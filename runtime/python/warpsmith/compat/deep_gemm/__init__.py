"""In place of DeepGEMM's products and the helpers around them. Its attention and Mega MoE calls are not here."""

from typing import NoReturn

from warpsmith.compat.deep_gemm import _products, _settings, _transposed, utils
from warpsmith.compat.deep_gemm._products import *  # noqa: F403
from warpsmith.compat.deep_gemm._settings import *  # noqa: F403
from warpsmith.compat.deep_gemm._transposed import *  # noqa: F403
from warpsmith.compat.deep_gemm.utils.layout import *  # noqa: F403
from warpsmith.compat.deep_gemm.utils.math import *  # noqa: F403

__all__ = ["utils"]
__all__ += _products.__all__
__all__ += _settings.__all__
__all__ += _transposed.__all__
__all__ += utils.layout.__all__
__all__ += utils.math.__all__


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"{__name__} has no {name}. Attention logits, hyper-connections, Mega MoE and k-grouped products "
        "stay with DeepGEMM itself"
    )
