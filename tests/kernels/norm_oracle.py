"""add_rmsnorm in NumPy."""

import numpy as np

from tests.kernels.arrays import assert_rounded


@np.errstate(all="ignore")
def assert_normalized(spec, *, x, residual, weight, out, residual_out):
    total = (x.astype(np.float32) + residual.astype(np.float32)).astype(x.dtype).astype(np.float64)
    np.testing.assert_array_equal(residual_out.astype(np.float64), total)
    inverse_rms = 1 / np.sqrt((total**2).mean(-1, keepdims=True) + spec.get("eps", 1e-6))
    want = total * inverse_rms * (weight.astype(np.float64) + spec.get("weight_offset", 0))
    assert_rounded(out, want, 1e-5 * np.abs(want))
