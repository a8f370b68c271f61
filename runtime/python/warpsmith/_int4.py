"""Transposes the INT4 weights of AWQ and GPTQ files into the rows along k that a `u4` kernel reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpsmith._arrays import empty_beside, spec_type
from warpsmith._errors import ArgumentError

# Which of eight neighbours each nibble of a word holds, from the lowest.
_AWQ_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)
_GPTQ_ORDER = range(8)
_ONE_IN_EACH_NIBBLE = 0x11111111


def from_awq(qweight: Any, qzeros: Any, scales: Any) -> tuple[Any, Any, Any]:
    """Returns `b`, `b_scale` and `b_zero` for a matrix in AWQ's GEMM layout. Leading dimensions are kept."""
    _check_words("from_awq", qweight, qzeros)
    codes = _unpack(qweight, _AWQ_ORDER).swapaxes(-1, -2)
    return _arguments("from_awq", codes, _unpack(qzeros, _AWQ_ORDER), scales)


def from_gptq(
    qweight: Any, qzeros: Any, scales: Any, g_idx: Any = None, *, checkpoint_format: str = "gptq"
) -> tuple[Any, Any, Any]:
    """The same for GPTQ. The format `gptq` stores each zero point less one, and `gptq_v2` as it is."""
    _check_words("from_gptq", qweight, qzeros)
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ArgumentError(f'from_gptq: checkpoint_format is "{checkpoint_format}", expected gptq or gptq_v2')
    zeros = _unpack(qzeros + _ONE_IN_EACH_NIBBLE if checkpoint_format == "gptq" else qzeros, _GPTQ_ORDER)
    codes = _unpack(qweight.swapaxes(-1, -2), _GPTQ_ORDER)
    arguments = _arguments("from_gptq", codes, zeros, scales)
    if g_idx is not None and (g_idx[..., 1:] < g_idx[..., :-1]).any():
        raise ArgumentError("from_gptq: g_idx is not ascending (desc_act), but a scale block is a run of k")
    return arguments


def zero_points_of_compressed_tensors(words: Any, rows: int) -> Any:
    """`b_zero`, from words that each hold the zero points of eight rows."""
    return _compact(_unpack(words.swapaxes(-1, -2), _GPTQ_ORDER).swapaxes(-1, -2)[..., :rows, :])


def _check_words(function: str, qweight: Any, qzeros: Any) -> None:
    for name, words in ("qweight", qweight), ("qzeros", qzeros):
        if spec_type(words.dtype) != "i32" or words.ndim < 2:
            raise ArgumentError(f"{function}: {name} is {words.dtype}{list(words.shape)}, expected a matrix of int32")


def _unpack(words: Any, order: Sequence[int]) -> Any:
    nibbles = empty_beside(words, (*words.shape[:-1], 8 * words.shape[-1]), "u8")
    for place, column in enumerate(order):
        nibbles[..., column::8] = words >> 4 * place & 15
    return nibbles


def _arguments(function: str, codes: Any, zeros: Any, scales: Any) -> tuple[Any, Any, Any]:
    """`codes` are [n, k], and the others [blocks, n]."""
    if zeros.shape != scales.shape or zeros.shape[:-2] + zeros.shape[-1:] != codes.shape[:-1] or codes.shape[-1] % 2:
        raise ArgumentError(
            f"{function}: at 4 bits these are {list(codes.shape)} weights and {list(zeros.shape)} zero points, "
            f"which do not fit {list(scales.shape)} scales"
        )
    packed = codes[..., 0::2] | codes[..., 1::2] << 4
    return _compact(packed), _compact(scales.swapaxes(-1, -2)), _compact(zeros.swapaxes(-1, -2))


def _compact(tensor: Any) -> Any:
    return tensor.flatten().reshape(tensor.shape)
