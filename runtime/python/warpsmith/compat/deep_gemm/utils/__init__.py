from warpsmith.compat.deep_gemm.utils.layout import *  # noqa: F403
