from warpsmith.compat.deep_gemm.utils.layout import *  # noqa: F403
from warpsmith.compat.deep_gemm.utils.math import *  # noqa: F403
