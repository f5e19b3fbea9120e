"""Element-wise ops, with PyTorch's rules for types."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from .. import _native as native
from .._metas import Meta
from .._nodes import Node, as_float, as_integer, divided, positions, require, scalar, where, yk
from .table import rule

Operand = Node | float
HALVES = {torch.float16: native.F16, torch.bfloat16: native.BF16}
TOO_LARGE = "an int64 result does not fit the devices' 32-bit integers"


def as_declared(x: Node) -> Node:
    """The devices may hold a 16-bit tensor in f32. Tests of its value must see it rounded."""
    kind = HALVES.get(x.dtype)
    return x if kind is None else yk.cast(yk.cast(x, kind), native.F32)


def truth(x: Operand) -> Node:
    if not isinstance(x, Node):
        return scalar(bool(x))
    return x if x.dtype == torch.bool else as_declared(x).differs(0)


def typed(out: Meta, x: Operand) -> Node:
    """Returns an operand in the type that the result is computed in."""
    if out.dtype == torch.bool:
        return truth(x)
    return as_integer(x) if out.is_integer else as_float(x)


def wrapped(out: Meta, x: Node) -> Node:
    """Makes a result of a short integer type overflow as that type does."""
    if not out.is_integer or out.dtype.itemsize >= 4:
        return x
    lowest: int = torch.iinfo(out.dtype).min
    return yk.bitwise_and(x - lowest, x.like(2 ** (8 * out.dtype.itemsize) - 1)) + lowest


def check_range(out: Meta, estimate: Callable[[], Node]) -> None:
    """Refuses the step if an int64 result, which `estimate` computes in f32, would overflow."""
    if out.dtype == torch.int64:
        require(yk.abs(estimate()) < 2.0**31, TOO_LARGE)


def _shared(out: Meta, op: Callable[[Node, Node], Node], a: Node, b: Node) -> Node:
    """Applies the op so that the devices divide it along the larger operand's batch axis."""
    first, second = a.batch_axis, b.batch_axis
    if first < 0 and second < 0 and (a.from_data or b.from_data) and out.shape:
        # Data that a parameter is broadcast against is a batch. A weight's mask is not.
        fills = [x.rank == len(out.shape) and x.shape[0] > 1 for x in (a, b)]
        if fills[0] != fills[1]:
            return op(divided(a), b) if fills[0] else op(a, divided(b))
    result = op(a, b)
    if first < 0 or second < 0 or first - a.rank == second - b.rank:
        return result
    # The library follows the first operand, whose axis may be that of a few positions.
    if (math.prod(b.shape), second - b.rank) > (math.prod(a.shape), first - a.rank):
        return yk.with_batch_axis(result, second - b.rank)
    return result


def arithmetic(out: Meta, op: Callable[[Node, Node], Node], a: Operand, b: Operand) -> Node:
    first, second = typed(out, a), typed(out, b)
    are_tensors = isinstance(a, Node) and isinstance(b, Node)
    result = _shared(out, op, first, second) if are_tensors else op(first, second)
    if out.is_float:
        return result
    check_range(out, lambda: op(as_float(first), as_float(second)))
    return truth(result) if out.dtype == torch.bool else wrapped(out, result)


def _scaled(out: Meta, x: Operand, factor: float) -> Operand:
    return x if factor == 1 else arithmetic(out, yk.multiply, x, factor)


@rule("add.Tensor add.Scalar")
def add(out: Meta, a: Operand, b: Operand, alpha: float) -> Node:
    return arithmetic(out, yk.add, a, _scaled(out, b, alpha))


@rule("sub.Tensor sub.Scalar")
def subtract(out: Meta, a: Operand, b: Operand, alpha: float) -> Node:
    return arithmetic(out, yk.subtract, a, _scaled(out, b, alpha))


@rule("rsub")
def subtract_from(out: Meta, a: Operand, b: Operand, alpha: float) -> Node:
    return subtract(out, b, a, alpha)


@rule("mul.Tensor mul.Scalar")
def multiply(out: Meta, a: Operand, b: Operand) -> Node:
    return arithmetic(out, yk.multiply, a, b)


def _quotient(name: str) -> Callable[[Meta, Operand, Operand], Node]:
    def divide_as(out: Meta, a: Operand, b: Operand) -> Node:
        divisor = typed(out, b)
        if out.is_integer and not (isinstance(b, int) and b != 0):
            require(divisor, "ZeroDivisionError")
        return wrapped(out, yk[name](typed(out, a), divisor))

    return divide_as


for _name in ("floor_divide", "fmod", "remainder"):
    rule(_name)(_quotient(_name))


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def divide(out: Meta, a: Operand, b: Operand, rounding: str | None = None) -> Node:
    if rounding:
        return _quotient(f"{rounding}_divide")(out, a, b)
    return arithmetic(out, yk.divide, a, b)


@rule("pow")
def power(out: Meta, base: Operand, exponent: Operand) -> Node:
    if out.is_float and not isinstance(exponent, Node) and math.isfinite(exponent):
        x = as_float(base)
        if exponent in (2, 3):
            return yk.square(x) if exponent == 2 else yk.square(x) * x
        return yk.sqrt(x) if exponent == 0.5 else yk.power(x, exponent)
    return arithmetic(out, yk.raise_, base, exponent)


def _binary(name: str) -> Callable[[Meta, Operand, Operand], Node]:
    return lambda out, a, b: yk[name](typed(out, a), typed(out, b))


for _name in ("atan2", "maximum", "minimum"):
    rule(_name)(_binary(_name))


def _comparison(name: str) -> Callable[[Meta, Node, Operand], Node]:
    def compare(_: Meta, a: Node, b: Operand) -> Node:
        if isinstance(b, Node):
            return yk[name](as_declared(a), as_declared(b))
        if a.dtype in HALVES:
            b = float(torch.tensor(b, dtype=a.dtype))
        is_exact = isinstance(b, int) and abs(b) < 2**31
        return yk[name](as_declared(a), a.like(int(b) if is_exact else float(b)))

    return compare


for _op, _name in {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}.items():
    rule(f"{_op}.Tensor {_op}.Scalar")(_comparison(_name))


def _bitwise(name: str) -> Callable[[Meta, Operand, Operand], Node]:
    def combine(out: Meta, a: Operand, b: Operand) -> Node:
        kind = "bitwise" if out.is_integer else "logical"
        return wrapped(out, yk[f"{kind}_{name}"](typed(out, a), typed(out, b)))

    return combine


for _name in ("and", "or", "xor"):
    rule(f"bitwise_{_name} logical_{_name} __{_name}__")(_bitwise(_name))


@rule("bitwise_not logical_not")
def invert(out: Meta, x: Node) -> Node:
    return wrapped(out, yk.bitwise_not(x)) if out.is_integer else yk.logical_not(x)


@rule("bitwise_left_shift __lshift__")
def shift_left(out: Meta, x: Operand, bits: Operand) -> Node:
    check_range(out, lambda: as_float(x) * yk.raise_(scalar(2), as_float(bits)))
    return wrapped(out, yk.shift_left(as_integer(x), as_integer(bits)))


@rule("bitwise_right_shift __rshift__")
def shift_right(_: Meta, x: Operand, bits: Operand) -> Node:
    return yk.shift_right(as_integer(x), as_integer(bits))


def _unary(name: str) -> Callable[[Meta, Node], Node]:
    return lambda _, x: yk[name](x)


_SAME_NAMES = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log1p rsqrt "
    "sigmoid sign silu sin sinh sqrt tan tanh trunc"
)
for _name in _SAME_NAMES.split():
    rule(f"{_name}.default")(_unary(_name))
rule("round.default")(_unary("round"))
rule("sgn")(_unary("sign"))
rule("isnan")(_unary("is_nan"))


@rule("isfinite")
def is_finite(_: Meta, x: Node) -> Node:
    return yk.is_finite(as_declared(x))


@rule("isinf")
def is_infinite(_: Meta, x: Node) -> Node:
    return yk.logical_not(yk.logical_or(yk.is_finite(as_declared(x)), yk.is_nan(x)))


@rule("signbit")
def sign_bit(_: Meta, x: Node) -> Node:
    return x < 0 if x.is_integer else yk.logical_or(x < 0.0, 1 / x < 0.0)


@rule("neg")
def negate(out: Meta, x: Node) -> Node:
    return wrapped(out, -x)


@rule("abs")
def absolute(out: Meta, x: Node) -> Node:
    return wrapped(out, yk.maximum(x, -x)) if out.is_integer else yk.abs(x)


@rule("reciprocal")
def reciprocal(_: Meta, x: Node) -> Node:
    return 1 / x


@rule("log2")
def log2(_: Meta, x: Node) -> Node:
    return yk.log(x) / math.log(2)


@rule("log10")
def log10(_: Meta, x: Node) -> Node:
    return yk.log(x) / math.log(10)


@rule("exp2")
def exp2(_: Meta, x: Node) -> Node:
    return yk.raise_(scalar(2), x)


@rule("round.decimals")
def round_to_decimals(_: Meta, x: Node, decimals: int) -> Node:
    unit = 10.0 ** abs(decimals)
    return yk.round(x * unit) / unit if decimals >= 0 else yk.round(x / unit) * unit


@rule("relu")
def relu(out: Meta, x: Node) -> Node:
    return yk.maximum(x, x.like(0)) if out.is_integer else yk.relu(x)


@rule("leaky_relu")
def leaky_relu(_: Meta, x: Node, slope: float) -> Node:
    return yk.leaky_relu(x, slope)


@rule("gelu")
def gelu(_: Meta, x: Node, approximate: str) -> Node:
    return yk.gelu_tanh(x) if approximate == "tanh" else yk.gelu(x)


@rule("softplus")
def softplus(_: Meta, x: Node, beta: float, threshold: float) -> Node:
    if beta == 1 and threshold >= 20:
        return yk.softplus(x)
    return where(x * float(beta) > float(threshold), x, yk.softplus(x * float(beta)) / float(beta))


@rule("log_sigmoid")
def log_sigmoid(_: Meta, x: Node) -> Node:
    return -yk.softplus(-x)


@rule("hardtanh")
def hardtanh(out: Meta, x: Node, low: float, high: float) -> Node:
    """Unlike clamp, it passes no gradient at the bounds."""
    low_node, high_node = typed(out, low), typed(out, high)
    return where(x <= low_node, low_node, where(x >= high_node, high_node, x))


@rule("hardsigmoid")
def hardsigmoid(out: Meta, x: Node) -> Node:
    return (hardtanh(out, x, -3.0, 3.0) + 3.0) / 6.0


@rule("hardswish")
def hardswish(out: Meta, x: Node) -> Node:
    return x * hardsigmoid(out, x)


@rule("elu")
def elu(_: Meta, x: Node, alpha: float, scale: float, input_scale: float) -> Node:
    below = yk.expm1(where(x > 0.0, 0.0, x) * float(input_scale)) * float(alpha)
    return where(x > 0.0, x, below) * float(scale)


@rule("celu")
def celu(out: Meta, x: Node, alpha: float) -> Node:
    return elu(out, x, alpha, 1, 1 / alpha)


@rule("clamp")
def clamp(out: Meta, x: Node, low: Operand | None, high: Operand | None) -> Node:
    x = typed(out, x)
    for bound, is_beyond in ((low, yk.less), (high, yk.greater)):
        if bound is not None:
            limit = typed(out, bound)
            x = where(yk.logical_or(is_beyond(x, limit), yk.is_nan(limit)), limit, x)
    return x


@rule("clamp_min")
def clamp_below(out: Meta, x: Node, low: Operand) -> Node:
    return clamp(out, x, low, None)


@rule("clamp_max")
def clamp_above(out: Meta, x: Node, high: Operand) -> Node:
    return clamp(out, x, None, high)


@rule("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def choose(out: Meta, condition: Node, a: Operand, b: Operand) -> Node:
    return yk.where(condition, typed(out, a), typed(out, b))


@rule("masked_fill")
def masked_fill(out: Meta, x: Node, mask: Node, filling: Operand) -> Node:
    return yk.where(mask, typed(out, filling), x)


@rule("lerp")
def interpolate(_: Meta, start: Node, end: Node, weight: Operand) -> Node:
    part, distance = as_float(weight), end - start
    return where(part < 0.5, start + part * distance, end - distance * (1.0 - part))


@rule("logaddexp")
def log_add_exp(_: Meta, a: Node, b: Node) -> Node:
    are_equal_infinities = yk.logical_and(a.equals(b), yk.logical_not(yk.is_finite(a)))
    gap = yk.abs(where(are_equal_infinities, 0.0, a - b))
    return yk.maximum(a, b) + yk.log1p(yk.exp(-gap))


@rule("xlogy")
def x_log_y(_: Meta, x: Operand, y: Operand) -> Node:
    factor, argument = as_float(x), as_float(y)
    vanishes = yk.logical_and(factor.equals(0.0), yk.logical_or(argument <= 0.0, argument > 3e38))
    return factor * yk.log(where(vanishes, 1.0, argument))


def convert(out: Meta, x: Node, *_: Any) -> Node:
    """Returns x in the result's type and shape."""
    source = x.dtype
    if source == out.dtype:
        result = x
    elif out.dtype in HALVES:
        result = yk.cast(yk.cast(x, HALVES[out.dtype]), native.F32)
        result.unrounded = x if x.shape == out.shape and not x.is_integer else None
    elif out.is_float:
        result = as_declared(x) if source in HALVES else yk.cast(x, native.F32)
    else:
        if source.is_floating_point:
            check_range(out, lambda: where(yk.is_finite(x), x, 0.0))
        result = wrapped(out, typed(out, x))
    return result if x.shape == out.shape else result.expand(out.shape)


rule("_to_copy clone lift_fresh_copy prims::convert_element_type")(convert)


def filled(out: Meta, number: Operand) -> Node:
    return typed(out, number).expand(out.shape)


@rule("tril")
def lower_triangle(out: Meta, x: Node, diagonal: int) -> Node:
    return where(_offsets(out) <= diagonal, x, 0)


@rule("triu")
def upper_triangle(out: Meta, x: Node, diagonal: int) -> Node:
    return where(_offsets(out) >= diagonal, x, 0)


def _offsets(out: Meta) -> Node:
    return positions(out.shape, -1) - positions(out.shape, -2)
