"""Views that are made of simpler views, and joins."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import UnsupportedError
from .._places import Placed
from .._recording import on_devices
from .table import composition

aten = torch.ops.aten


@composition("split_with_sizes.default unsafe_split_with_sizes.default")
def split_with_sizes(x: Placed, sizes: Sequence[int], axis: int) -> list[torch.Tensor]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise RuntimeError(f"the sizes {sizes} do not add up to {x.shape[axis]} along axis {axis}")
    ends = itertools.accumulate(sizes)
    return [
        aten.slice.Tensor(x, axis, end - size, end) for size, end in zip(sizes, ends, strict=True)
    ]


@composition("split.Tensor unsafe_split.Tensor")
def split(x: Placed, size: int, axis: int) -> list[torch.Tensor]:
    count = x.shape[axis]
    sizes = [min(size, count - start) for start in range(0, count, size)] if count else [0]
    return split_with_sizes(x, sizes, axis)


@composition("unbind.int")
def unbind(x: Placed, axis: int) -> list[torch.Tensor]:
    return [x.select(axis, index) for index in range(x.shape[axis])]


@composition("view.dtype")
def view_as_type(x: Placed, dtype: torch.dtype) -> Any:
    if dtype != x.dtype:
        raise UnsupportedError("it cannot read a tensor's bits as another type; use .to(dtype)")
    return x.view(x.shape)


@composition("cat.default")
def concatenate(tensors: Sequence[torch.Tensor], axis: int) -> Any:
    """Leaves out the empty tensors, such as a cache that starts without keys."""
    parts = [x for x in tensors if x.numel() > 0]
    if len(parts) in (0, len(tensors)):
        return NotImplemented
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in tensors))
    return torch.cat([on_devices(x).to(dtype) for x in parts], axis)


@composition("slice_scatter.default")
def slice_scatter(x: torch.Tensor, values: torch.Tensor, *where: Any) -> torch.Tensor:
    return _written(x, values, lambda whole: aten.slice.Tensor(whole, *where))


@composition("select_scatter.default")
def select_scatter(x: torch.Tensor, values: torch.Tensor, *where: Any) -> torch.Tensor:
    return _written(x, values, lambda whole: whole.select(*where))


@composition("diagonal_scatter.default")
def diagonal_scatter(x: torch.Tensor, values: torch.Tensor, *where: Any) -> torch.Tensor:
    return _written(x, values, lambda whole: whole.diagonal(*where))


def _written(x: torch.Tensor, values: torch.Tensor, part: Callable[..., Any]) -> torch.Tensor:
    result = on_devices(x).clone()
    part(result).copy_(values)
    return result


@composition("prims::broadcast_in_dim")
def broadcast_in_dim(x: Placed, shape: Sequence[int], axes: Sequence[int]) -> torch.Tensor:
    spread = [x.shape[list(axes).index(a)] if a in axes else 1 for a in range(len(shape))]
    return x.view(spread).expand(shape)


@composition("im2col.default")
def image_to_columns(x: Placed, *window: Sequence[int]) -> torch.Tensor:
    sizes, dilations, paddings, strides = window
    padded = aten.constant_pad_nd(x, [paddings[1]] * 2 + [paddings[0]] * 2)
    places = _window_places(padded.shape[-2:], sizes, dilations, strides)
    picked = padded.flatten(-2).index_select(-1, places.flatten())
    return picked.reshape(*x.shape[:-3], x.shape[-3] * len(places), places.shape[-1])


@composition("col2im.default")
def columns_to_image(x: Placed, image: Sequence[int], *window: Sequence[int]) -> torch.Tensor:
    sizes, dilations, paddings, strides = window
    height, width = (image[side] + 2 * paddings[side] for side in range(2))
    places = _window_places((height, width), sizes, dilations, strides).flatten()
    columns = x.reshape(*x.shape[:-2], x.shape[-2] // math.prod(sizes), len(places))
    summed = x.new_zeros(*columns.shape[:-1], height * width).index_add(-1, places, columns)
    cut = [-paddings[1]] * 2 + [-paddings[0]] * 2
    return aten.constant_pad_nd(summed.unflatten(-1, (height, width)), cut)


def _window_places(image: Sequence[int], *window: Sequence[int]) -> torch.Tensor:
    """Returns [elements of a window, windows], with positions in the flattened image."""
    places = torch.arange(image[0] * image[1]).view(*image)
    for side, (size, dilation, stride) in enumerate(zip(*window, strict=True)):
        places = places.unfold(side, (size - 1) * dilation + 1, stride)[..., ::dilation]
    return places.flatten(2).flatten(0, 1).t()


@composition("pixel_shuffle.default")
def pixel_shuffle(x: Placed, factor: int) -> torch.Tensor:
    *samples, channels, height, width = x.shape
    channels //= factor**2
    split_up = x.reshape(math.prod(samples), channels, factor, factor, height, width)
    split_up = split_up.permute(0, 1, 4, 2, 5, 3)
    return split_up.reshape(*samples, channels, height * factor, width * factor).clone()


@composition("pixel_unshuffle.default")
def pixel_unshuffle(x: Placed, factor: int) -> torch.Tensor:
    *samples, channels, height, width = x.shape
    height, width = height // factor, width // factor
    split_up = x.reshape(math.prod(samples), channels, height, factor, width, factor)
    split_up = split_up.permute(0, 1, 3, 5, 2, 4)
    return split_up.reshape(*samples, channels * factor**2, height, width).clone()


@composition("tensor_split.tensor_indices_or_sections")
def split_at(x: torch.Tensor, places: torch.Tensor, axis: int) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor_split(x, places.tolist(), axis))
