from __future__ import annotations

import math
from typing import Any

from warpsmith._errors import ArgumentError
from warpsmith._kernel import Kernel


def prepack(kernel: Kernel, b: Any, b_scale: Any, max_error: float | None = None) -> tuple[Any, Any, float]:
    """Runs a `prepack_mxfp8` kernel on weights `[..., N, K]`, which it leaves as they are.

    Returns the new weights, their scales and the worst row's relative error. Raises `ArgumentError` if that is above
    `max_error`, which defaults to the spec's. It waits for the device, so call it once, at load.
    """
    if not kernel.spec or kernel.spec["op"] != "prepack_mxfp8":
        raise ArgumentError(f'prepack: "{kernel.name}" is not a prepack_mxfp8 kernel')
    bound = float(kernel.spec["max_error"] if max_error is None else max_error)
    rows = math.prod(b.shape[:-1])
    outputs = kernel.run(
        b=b.reshape(rows, b.shape[-1]), b_scale=b_scale.reshape(-1, b_scale.shape[-1]), max_error=bound
    )
    errors, scales = outputs["error"], outputs["packed_scale"]
    worst = float(errors.max()) if rows else 0.0
    if not worst <= bound:
        row = int(errors.argmax())
        cause = "holds a NaN" if math.isnan(worst) else f"would be off by {worst:.2g}, more than max_error = {bound:g}"
        raise ArgumentError(f"prepack: row {row} of b {cause}; use the weights as they are, with scales per 32")
    return outputs["packed"].reshape(b.shape), scales.reshape(*b.shape[:-1], scales.shape[-1]), worst
