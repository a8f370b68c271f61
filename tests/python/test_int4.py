"""AWQ and GPTQ files, packed here one word at a time as their own tools define them."""

import numpy as np
import pytest
import warpsmith

EXPERTS, N, K, BLOCK = 2, 16, 64, 32
RANDOM = np.random.default_rng(0)
CODES, ZEROS = RANDOM.integers(0, 16, (EXPERTS, K, N)), RANDOM.integers(0, 16, (EXPERTS, K // BLOCK, N))
SCALES = RANDOM.random(ZEROS.shape).astype(np.float16)


def words(nibbles, digits="76543210"):
    """`digits` says which of eight neighbours each hexadecimal digit of a word is."""
    rows = nibbles.reshape(-1, 8)
    packed = [int("".join(f"{row[int(digit)]:x}" for digit in digits), 16) for row in rows]
    return np.uint32(packed).view(np.int32).reshape(*nibbles.shape[:-1], -1)


AWQ = words(CODES, "75316420"), words(ZEROS, "75316420"), SCALES
GPTQ_V2 = words(CODES.mT).mT, words(ZEROS), SCALES
GPTQ = GPTQ_V2[0], GPTQ_V2[1] - 0x11111111, SCALES


def assert_transposed(arguments):
    b, scale, zero = map(np.asarray, arguments)
    assert all(each.flags.c_contiguous for each in (b, scale, zero))
    assert b.dtype == zero.dtype == np.uint8
    np.testing.assert_array_equal(np.stack([b % 16, b // 16], -1).reshape(EXPERTS, N, K), CODES.mT)
    np.testing.assert_array_equal(zero, ZEROS.mT)
    np.testing.assert_array_equal(scale, SCALES.mT)


def test_each_layout():
    assert_transposed(warpsmith.from_awq(*AWQ))
    assert_transposed(warpsmith.from_gptq(*GPTQ, np.arange(K) // BLOCK))
    assert_transposed(warpsmith.from_gptq(*GPTQ_V2, checkpoint_format="gptq_v2"))


def test_tensors_of_torch():
    torch = pytest.importorskip("torch")
    assert_transposed(warpsmith.from_awq(*map(torch.tensor, AWQ)))
    assert_transposed(warpsmith.from_gptq(*map(torch.tensor, GPTQ)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (AWQ, "do not fit"),
        ((*GPTQ, np.arange(K) % 2), "desc_act"),
        ((GPTQ[0].astype(np.int64), *GPTQ[1:]), "qweight is int64"),
    ],
)
def test_what_is_no_plain_gptq_is_refused(arguments, message):
    with pytest.raises(warpsmith.ArgumentError, match=message):
        warpsmith.from_gptq(*arguments)
