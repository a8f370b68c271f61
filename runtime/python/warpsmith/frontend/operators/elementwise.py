"""Operators that work on each element, with eager's promotion and rounding."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch

from warpsmith.frontend.layout import concat, narrow, squeeze, unsqueeze, view
from warpsmith.frontend.operators.registry import Call, aten, lowers, prims
from warpsmith.frontend.source import UnsupportedError
from warpsmith.frontend.tensor import Tensor, apply, bits_of, element_of, is_unsigned

Formula = Callable[..., Tensor]

_INTEGERS = {8: torch.uint8, 16: torch.int16, 32: torch.int32, 64: torch.int64}
# A larger whole exponent goes through exp2 and log2.
_MOST_MULTIPLIED = 16


def formula(*operators: Any, rounds_once: bool = False) -> Callable[[Formula], Formula]:
    """Registers a function of promoted operands. One that `rounds_once` gives the same bits in a 16-bit type itself."""

    def register(function: Formula) -> Formula:
        @lowers(*operators)
        def lowering(call: Call, *operands: Any, **options: Any) -> Tensor:
            is_native = all(isinstance(each, Tensor) and each.dtype == call.dtype for each in operands)
            if not (rounds_once and is_native and not options and bits_of(call.dtype) == 16):
                operands = tuple(None if each is None else call.promote(each) for each in operands)
            return call.finish(function(*operands, **options))

        return function

    return register


def _exactly(name: str) -> Formula:
    """For an op that leaves integers as they are."""
    return lambda x: apply(name, x) if x.dtype.is_floating_point else x


floor, ceil = formula(aten.floor)(_exactly("math.floor")), formula(aten.ceil)(_exactly("math.ceil"))
for _name in ("sqrt", "rsqrt", "exp", "exp2", "log", "log2", "log1p", "tanh", "erf", "sin", "cos"):
    formula(getattr(aten, _name))(partial(apply, f"math.{_name}"))
formula(aten.copysign)(partial(apply, "math.copysign"))
formula(aten.add.Tensor, aten.add.Scalar, rounds_once=True)(lambda x, y, alpha=1: x + y * alpha)
formula(aten.sub.Tensor, aten.sub.Scalar, rounds_once=True)(lambda x, y, alpha=1: x - y * alpha)
formula(aten.mul.Tensor, aten.mul.Scalar, rounds_once=True)(operator.mul)
formula(aten.neg, rounds_once=True)(operator.neg)
formula(aten.maximum, rounds_once=True)(Tensor.maximum)
formula(aten.minimum, rounds_once=True)(Tensor.minimum)
formula(aten.fmax)(lambda x, y: apply("arith.maxnumf", x, y) if x.dtype.is_floating_point else x.maximum(y))
formula(aten.fmin)(lambda x, y: apply("arith.minnumf", x, y) if x.dtype.is_floating_point else x.minimum(y))
formula(aten.relu, rounds_once=True)(lambda x: x.maximum(0))
formula(aten.reciprocal)(lambda x: x.constant(1) / x)
formula(aten.log10)(lambda x: apply("math.log2", x) * math.log10(2))
formula(aten.tan)(lambda x: apply("math.sin", x) / apply("math.cos", x))
formula(aten.erfc)(lambda x: x.constant(1) - apply("math.erf", x))
formula(aten.bitwise_not)(operator.invert)
formula(aten.bitwise_and)(operator.and_)
formula(aten.bitwise_or)(operator.or_)
formula(aten.bitwise_xor)(partial(apply, "arith.xori"))


@formula(aten.abs, rounds_once=True)
def absolute(x: Tensor) -> Tensor:
    return apply("math.absf", x) if x.dtype.is_floating_point else x if is_unsigned(x.dtype) else x.maximum(-x)


@formula(aten.trunc)
def _truncate(x: Tensor) -> Tensor:
    return apply("math.copysign", floor(absolute(x)), x) if x.dtype.is_floating_point else x


@formula(aten.round)
def _round(x: Tensor, decimals: int = 0) -> Tensor:
    nearest, factor = _exactly("math.roundeven"), 10 ** abs(decimals)
    return nearest(x * factor) / factor if decimals > 0 else nearest(x / factor) * factor if decimals else nearest(x)


@formula(aten.sign)
def _sign(x: Tensor) -> Tensor:
    return x if x.dtype == torch.bool else x.compare("gt", 0).to(x.dtype) - x.compare("lt", 0).to(x.dtype)


@formula(aten.clamp)
def _clamp(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@formula(aten.sigmoid)
def _sigmoid(x: Tensor) -> Tensor:
    # The divisor is at least 1, so flushing loses only results below 2^-126.
    return apply("arith.divf", x.constant(1), apply("math.exp", -x, approximate=True) + 1, approximate=True)


@formula(aten.expm1)
def _expm1(x: Tensor) -> Tensor:
    half = apply("math.tanh", x * 0.5)
    return (half * 2 / (x.constant(1) - half)).where(absolute(x).compare("lt", 1), apply("math.exp", x) - 1)


formula(aten.sinh)(lambda x: (_expm1(x) - _expm1(-x)) * 0.5)
formula(aten.cosh)(lambda x: (apply("math.exp", x) + apply("math.exp", -x)) * 0.5)
formula(aten.atanh)(lambda x: (apply("math.log1p", x) - apply("math.log1p", -x)) * 0.5)


def _shift_count_fits(count: Tensor) -> Tensor:
    return count.compare("ge", 0) & count.compare("lt", bits_of(count.dtype))


@formula(aten.bitwise_left_shift, aten.__lshift__)
def _shift_left(x: Tensor, count: Tensor) -> Tensor:
    return (x << count).where(_shift_count_fits(count), 0)


@formula(aten.bitwise_right_shift, aten.__rshift__)
def _shift_right(x: Tensor, count: Tensor) -> Tensor:
    return (x >> count).where(_shift_count_fits(count), 0 if is_unsigned(x.dtype) else x >> bits_of(x.dtype) - 1)


@formula(aten.fmod)
def _truncated_remainder(x: Tensor, y: Tensor) -> Tensor:
    if not x.dtype.is_floating_point:
        return apply("arith.remui" if is_unsigned(x.dtype) else "arith.remsi", x, y)
    # Exact while the quotient is below 2^24. A rounded quotient can be one too large.
    size, step = absolute(x), absolute(y)
    quotient = floor(size / step)
    quotient = (quotient - 1).where(apply("math.fma", -quotient, step, size).compare("lt", 0), quotient)
    rest = size.where(size.compare("lt", step), apply("math.fma", -quotient, step, size))
    return apply("math.copysign", rest, x)


def _rounded_up(rest: Tensor, divisor: Tensor) -> Tensor:
    """Whether the truncated quotient that left this rest is above the floor."""
    return rest.compare("ne", 0) & rest.compare("lt", 0).compare("ne", divisor.compare("lt", 0))


@formula(aten.remainder)
def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = _truncated_remainder(x, y)
    return (rest + y).where(_rounded_up(rest, y), rest)


@formula(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(x: Tensor, y: Tensor, rounding_mode: str | None = None) -> Tensor:
    if x.dtype.is_floating_point and rounding_mode != "floor":
        return _truncate(x / y) if rounding_mode else x / y
    rest = _truncated_remainder(x, y)
    if x.dtype.is_floating_point:
        quotient = _round((x - rest) / y).where(y.compare("ne", 0), x / y)
    else:
        quotient = apply("arith.divui" if is_unsigned(x.dtype) else "arith.divsi", x, y)
    return quotient - _rounded_up(rest, y).to(x.dtype) if rounding_mode == "floor" else quotient


formula(aten.floor_divide)(partial(_divide, rounding_mode="floor"))


def _whole_power(x: Tensor, exponent: int) -> Tensor:
    if exponent < 2:
        return x if exponent else x.constant(1)
    root = _whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


@lowers(aten.pow)
def _power(call: Call, base: Any, exponent: Any) -> Tensor:
    x, is_number = call.promote(base), isinstance(exponent, int | float)
    if not call.dtype.is_floating_point:
        if is_number:
            return call.finish(_whole_power(x, int(exponent)))
        if not isinstance(base, int) or base != 2:
            raise UnsupportedError("of integers, the exponent must be a number, or the base 2")
        return call.finish(_shift_left(x.constant(1), call.promote(exponent)))
    if is_number and abs(exponent) == 0.5:
        return call.finish(apply("math.sqrt" if exponent > 0 else "math.rsqrt", x))
    if is_number and abs(exponent) <= _MOST_MULTIPLIED and exponent % 1 == 0:
        product = _whole_power(x, int(abs(exponent)))
        return call.finish(x.constant(1) / product if exponent < 0 else product)
    y = call.promote(exponent)
    if isinstance(base, int | float) and base > 0 and base != 1:
        return call.finish(apply("math.exp2", y * math.log2(base)))
    size = apply("math.exp2", y * apply("math.log2", absolute(x)))
    is_odd = floor(y * 0.5).compare("ne", y * 0.5)
    of_negative = (-size).where(is_odd, size).where(floor(y).compare("eq", y), math.nan)
    power = of_negative.where(x.compare("lt", 0), size)
    return call.finish(power.where(y.compare("ne", 0) & x.compare("ne", 1), 1))


def common_type(*operands: Any) -> Any:
    def example(x: Any) -> Any:
        if isinstance(x, Tensor):
            return torch.empty([1] * x.rank, dtype=x.dtype, device="meta")
        return x if isinstance(x, int | float) else 1 if x.is_integer else 1.0

    return torch.result_type(*map(example, operands))


def comparable(x: Tensor) -> Tensor:
    """The 8-bit floats can only be moved and converted."""
    return x.to(torch.float32) if x.dtype.is_floating_point and bits_of(x.dtype) == 8 else x


def _compare(relation: str, call: Call, x: Tensor, y: Any) -> Tensor:
    dtype = common_type(x, y)
    return call.finish(comparable(x.to(dtype)).compare(relation, comparable(call.cast(y, dtype))))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(getattr(aten, _name))(partial(_compare, _name))
lowers(aten.isnan)(lambda call, x: comparable(x).is_nan())
lowers(aten.logical_not)(lambda call, x: ~x.to(torch.bool))
lowers(aten.logical_and)(lambda call, x, y: x.to(torch.bool) & y.to(torch.bool))
lowers(aten.logical_or)(lambda call, x, y: x.to(torch.bool) | y.to(torch.bool))
lowers(aten.logical_xor)(lambda call, x, y: x.to(torch.bool).compare("ne", y.to(torch.bool)))
lowers(aten._to_copy, prims.convert_element_type)(lambda call, x, *_, **__: x.to(call.dtype))


@lowers(aten.isinf)
def _is_infinite(call: Call, x: Tensor) -> Tensor:
    return absolute(x.to(torch.float32)).compare("eq", math.inf)


@lowers(aten.signbit)
def _sign_bit(call: Call, x: Tensor) -> Tensor:
    return reinterpret(x.to(torch.float32), torch.int32).compare("lt", 0)


@lowers(aten.where.self)
def _where(call: Call, condition: Tensor, x: Any, y: Any) -> Tensor:
    return call.finish(call.cast(x, call.dtype).where(condition.to(torch.bool), call.cast(y, call.dtype)))


lowers(aten.masked_fill)(lambda call, x, mask, value: _where(call, mask, value, x))


def reinterpret(x: Tensor, dtype: Any) -> Tensor:
    if torch.bool in (x.dtype, dtype):
        return x.to(torch.uint8).to(dtype)
    return replace(x, dtype=dtype) if element_of(dtype) == x.value.element else apply("arith.bitcast", x, dtype=dtype)


@lowers(aten.view.dtype, aten.view_copy.dtype)
def _view_as_type(call: Call, x: Tensor, dtype: Any) -> Tensor:
    """The first element of a wider one is in its low bits."""
    old, new = 8 * x.dtype.itemsize, 8 * dtype.itemsize
    if old == new:
        return reinterpret(x, dtype)
    words = reinterpret(x, _INTEGERS[old])
    if old > new:
        pieces = [unsqueeze((words >> shift).to(_INTEGERS[new]), x.rank) for shift in range(0, old, new)]
        return reinterpret(view(concat(pieces, x.rank), call.shape), dtype)
    words = view(words.to(_INTEGERS[new]) & (1 << old) - 1, [*call.shape, new // old])
    shifted = [squeeze(narrow(words, x.rank, each, 1), x.rank) << each * old for each in range(new // old)]
    return reinterpret(reduce(operator.or_, shifted), dtype)


@lowers(aten.frexp)
def _split_exponent(call: Call, x: Tensor) -> tuple[Tensor, Tensor]:
    wide = x.to(torch.float32)
    is_subnormal = absolute(wide).compare("lt", 2.0**-126)
    bits = reinterpret((wide * 2.0**32).where(is_subnormal, wide), torch.int32)
    exponent = ((bits >> 23) & 0xFF) - bits.constant(126 + 32).where(is_subnormal, 126)
    mantissa = reinterpret(bits & ~(0xFF << 23) | 126 << 23, torch.float32)
    is_ordinary = wide.compare("ne", 0) & absolute(wide).compare("lt", math.inf)
    return mantissa.where(is_ordinary, wide).to(x.dtype), exponent.where(is_ordinary, 0)
