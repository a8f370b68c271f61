import numpy as np
import pytest
import warpsmith

from tests.kernels.arrays import bits, blank, normal, place, round_to
from tests.kernels.harness import case_id


def weights(rows, k, bytes_from, bytes_to):
    codes = place(np.clip(normal(1, (rows, k), "f32", spread=120), -448, 448), "e4m3")
    return codes, np.random.default_rng(2).integers(bytes_from, bytes_to + 1, (rows, k // 32), np.uint8)


def real(codes, scales, block):
    factors = np.exp2(scales - 127.0) if scales.dtype == np.uint8 else scales.astype(float)
    return codes.astype(float) * np.repeat(factors, block, axis=1)[:, : codes.shape[1]]


def run(kernel, b, b_scale, keys, **scalars):
    rows, k = b.shape
    columns = -(-k // keys.get("block", k))
    outputs = {
        "packed": blank((rows, k), "e4m3"),
        "packed_scale": blank((rows, columns), "f32") if "scale" not in keys else np.zeros((rows, columns), np.uint8),
        "error": blank((rows,), "f32"),
    }
    kernel(b=b, b_scale=b_scale, **outputs, **scalars)
    return outputs.values()


@pytest.mark.parametrize(
    "keys", [{"k": 256}, {"k": 2880, "block": 128, "scale": "ue8m0"}, {"k": 7168}, {"k": 96, "block": 128}], ids=case_id
)
def test_values_are_rounded_once_and_the_error_is_the_true_one(device, keys):
    kernel = device.compile({"op": "prepack_mxfp8", **keys})
    block = keys.get("block", keys["k"])
    for lowest, highest in ((118, 124), (110, 130), (0, 4), (250, 254)):
        b, b_scale = weights(5, keys["k"], lowest, highest)
        packed, scale, error = run(kernel, b, b_scale, keys)
        before, after = real(b, b_scale, 32), real(packed, scale, block)
        nearest = round_to(before / real(np.ones_like(before), scale, block), "e4m3")
        assert np.array_equal(packed.astype(float), nearest.astype(float))
        true_error = np.linalg.norm(after - before, axis=1) / np.linalg.norm(before, axis=1)
        np.testing.assert_allclose(error, true_error, rtol=1e-4, atol=1e-12)
        assert true_error.max() < 1e-4


def test_a_block_of_zeros_does_not_cost_precision(device):
    kernel = device.compile({"op": "prepack_mxfp8", "k": 256})
    b, b_scale = weights(3, 256, 120, 120)
    b[:, :32], b_scale[:, 0] = 0, 254
    b[2], b_scale[2] = 0, 0
    packed, scale, error = run(kernel, b, b_scale, {})
    assert np.array_equal(real(packed, scale, 256), real(b, b_scale, 32))
    assert not error.any()


def test_a_row_over_the_bound_and_a_nan_stay_visible(device):
    keys = {"k": 256, "scale": "ue8m0"}
    kernel = device.compile({"op": "prepack_mxfp8", **keys})
    b, b_scale = weights(4, 256, 120, 120)
    b_scale[1, 3], b_scale[2, 0] = 135, 255
    bits(b)[3, 7] = 0x7F
    packed, scale, error = run(kernel, b, b_scale, keys, max_error=1e-7)
    assert scale[:3, 0].tolist() == [120, 255, 255]
    assert error[0] == 0
    assert error[1] > 1e-7
    assert np.isnan(packed[3, 7].astype(float))


def test_python_reports_the_error_and_refuses_above_the_bound(device):
    kernel = device.compile({"op": "prepack_mxfp8", "k": 256}).raw
    b, b_scale = weights(6, 256, 120, 120)
    b_scale[4, 3] = 135
    b, b_scale = b.reshape(2, 3, 256), b_scale.reshape(2, 3, 8)
    packed, scale, error = warpsmith.prepack(kernel, b, b_scale)
    assert (packed.shape, scale.shape) == ((2, 3, 256), (2, 3, 1))
    assert 0 < error < 1e-4
    with pytest.raises(warpsmith.ArgumentError, match=r"row 4 of b would be off by .* more than max_error = 1e-07"):
        warpsmith.prepack(kernel, b, b_scale, max_error=1e-7)
