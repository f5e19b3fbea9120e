"""Convolution and pooling, over one, two or three axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _native as native
from .._errors import UnsupportedError
from .._metas import Meta
from .._nodes import Node, as_batch, divided, yk
from .products import factor
from .table import rule

Sizes = Sequence[int] | int


def for_each_axis(sizes: Sizes, axes: int) -> tuple[int, ...]:
    listed = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    return listed * axes if len(listed) == 1 else listed


def _batched(x: Node, axes: int) -> Node:
    return as_batch(x) if x.rank == axes + 2 else x.reshape((1, *x.shape))


@functools.lru_cache(maxsize=256)
def _convolution_options(groups: int, *sizes: tuple[int, ...]) -> Any:
    fields = zip(("strides", "paddings", "dilations", "output_paddings"), sizes, strict=True)
    return native.options("window_options", groups=groups, **dict(fields))


@rule("convolution.default", is_product=True)
def convolution(
    _: Meta,
    x: Node,
    weight: Node,
    bias: Node | None,
    strides: Sizes,
    paddings: Sizes,
    dilations: Sizes,
    is_transposed: bool,
    output_paddings: Sizes,
    groups: int,
) -> Node:
    axes = weight.rank - 2
    options = _convolution_options(
        groups,
        for_each_axis(strides, axes),
        for_each_axis(paddings, axes),
        for_each_axis(dilations, axes),
        for_each_axis(output_paddings, axes) if is_transposed else (),
    )
    convolve = yk.convolve_transposed if is_transposed else yk.convolve
    y = convolve(_batched(factor(x), axes), factor(weight), options)
    return y if bias is None else y + factor(bias).reshape((-1,) + (1,) * axes)


@rule("conv1d.default conv2d.default conv3d.default", is_product=True)
def plain_convolution(out: Meta, x: Node, weight: Node, bias: Node | None, *rest: Any) -> Node:
    strides, paddings, dilations, groups = rest
    return convolution(out, x, weight, bias, strides, paddings, dilations, False, 0, groups)


def _window(axes: int, sizes: Sizes, strides: Sizes, paddings: Sizes, **others: Any) -> Any:
    return native.options(
        "window_options",
        sizes=for_each_axis(sizes, axes),
        strides=for_each_axis(strides or sizes, axes),
        paddings=for_each_axis(paddings, axes),
        **others,
    )


def _max_pooling(axes: int) -> Callable[..., Node]:
    def pool(
        _: Meta,
        x: Node,
        sizes: Sizes,
        strides: Sizes,
        paddings: Sizes,
        dilations: Sizes,
        ceil_mode: bool,
    ) -> Node:
        if x.is_integer:
            raise UnsupportedError("the devices pool only floats; convert with .float() first")
        window = _window(
            axes,
            sizes,
            strides,
            paddings,
            dilations=for_each_axis(dilations, axes),
            ceil_mode=ceil_mode,
        )
        return yk.max_pool(_batched(x, axes), 0, window)

    return pool


def _average_pooling(axes: int) -> Callable[..., Node]:
    def pool(out: Meta, x: Node, sizes: Sizes, strides: Sizes, paddings: Sizes, *rest: Any) -> Node:
        ceil_mode, counts_padding = rest[:2]
        divisor: int | None = rest[2] if axes > 1 else None
        if x.is_integer:
            raise UnsupportedError("the devices pool only floats; convert with .float() first")
        x = _batched(x, axes)
        if divisor is None:
            window = _window(
                axes,
                sizes,
                strides,
                paddings,
                ceil_mode=ceil_mode,
                exclude_padding=not counts_padding,
            )
            return yk.average_pool(x, 0, window)
        # With zeros around it, every window is whole.
        sizes = for_each_axis(sizes, axes)
        strides = for_each_axis(strides or sizes, axes)
        for axis, padding in enumerate(for_each_axis(paddings, axes), -axes):
            needed = (out.shape[axis] - 1) * strides[axis] + sizes[axis]
            x = yk.pad(x, axis, padding, max(needed - padding - x.shape[axis], 0), 0.0)
            x = yk.slice(x, axis, 0, needed)
        return yk.average_pool(x, 0, _window(axes, sizes, strides, 0)) * (
            math.prod(sizes) / divisor
        )

    return pool


def _in_planes(pool: Callable[..., Node], out: Meta, x: Node, axes: int) -> Node:
    """The library pools two axes. A third one is pooled afterwards, as the height of a plane."""
    x = _batched(x, axes)
    samples, sizes = x.shape[0], out.shape[-axes:]
    if axes == 1:
        return pool(x.reshape((samples, -1, 1, x.shape[-1])), 1, *sizes)
    planes = pool(x.reshape((samples, -1, *x.shape[-2:])), *sizes[-2:])
    if axes == 2:
        return planes
    area = sizes[1] * sizes[2]
    return pool(planes.reshape((samples, -1, x.shape[-3], area)), sizes[0], area)


def adaptive_max_pool(out: Meta, x: Node, axes: int) -> Node:
    return _in_planes(yk.adaptive_max_pool, out, x, axes)


def _adaptive_average_pooling(axes: int) -> Callable[..., Node]:
    return lambda out, x, _: _in_planes(yk.adaptive_average_pool, out, x, axes)


for _axes in (1, 2, 3):
    rule(f"max_pool{_axes}d")(_max_pooling(_axes))
    rule(f"avg_pool{_axes}d")(_average_pooling(_axes))
    rule(f"adaptive_avg_pool{_axes}d _adaptive_avg_pool{_axes}d")(_adaptive_average_pooling(_axes))


def upsample(out: Meta, x: Node, mode: int) -> Node:
    return yk.upsample(divided(x), *out.shape[-2:], mode)
