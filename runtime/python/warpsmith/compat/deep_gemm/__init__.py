"""In place of DeepGEMM's products and the helpers around them. Its attention and Mega MoE calls are not here."""

from warpsmith.compat.deep_gemm import _products, utils
from warpsmith.compat.deep_gemm._products import *  # noqa: F403
from warpsmith.compat.deep_gemm._settings import get_num_sms, get_pdl, set_num_sms, set_pdl
from warpsmith.compat.deep_gemm.utils.layout import *  # noqa: F403

__all__ = ["get_num_sms", "get_pdl", "set_num_sms", "set_pdl", "utils"]
__all__ += _products.__all__
__all__ += utils.layout.__all__
