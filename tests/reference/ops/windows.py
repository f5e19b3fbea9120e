"""The twins of tests/ops/table/windows.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def depthwise(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, stride=2, padding=1, groups=3)


def convolution_twice_derived(x: Tensor, w: Tensor) -> Tensor:
    energy = depthwise(x, w).square().sum()
    by_input, by_weight = torch.autograd.grad(energy, (x, w), create_graph=True)
    return by_input + by_weight.square().mean()


def nearest(x: Tensor) -> Tensor:
    """With the sources that f32 picks."""
    places = torch.arange(x.numel(), dtype=torch.float32).reshape(x.shape)
    return x.flatten()[functional.interpolate(places, (2, 46)).long()]


def bilinear(x: Tensor) -> Tensor:
    centred: Tensor = functional.interpolate(x, (7, 3), mode="bilinear")
    aligned: Tensor = functional.interpolate(
        x, (7, 3), mode="bilinear", align_corners=True
    )
    return centred + aligned


ROWS: Rows = {
    "convolution": (
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1, dilation=2),
        [(4, 3, 8, 7), (5, 3, 3, 2)],
    ),
    "overlapping_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1), [(4, 2, 7, 6)]),
    "tied_pool": (lambda x: functional.max_pool2d(x.relu() + 1, 2), [(4, 2, 5, 7)]),
    "grouped": (
        lambda x, w: functional.conv2d(x, w, groups=2),
        [(3, 4, 3, 4), (10, 2, 2, 2)],
    ),
    "depthwise": (depthwise, [(4, 3, 5, 4), (6, 1, 3, 3)]),
    "transposed_convolution": (
        lambda x, w: functional.conv_transpose2d(
            x, w, None, 2, 1, output_padding=1, groups=2
        ),
        [(4, 4, 3, 2), (4, 3, 3, 4)],
    ),
    "convolution_twice_derived": (
        convolution_twice_derived,
        [(4, 3, 5, 4), (6, 1, 3, 3)],
    ),
    "average_pool": (lambda x: functional.avg_pool2d(x, 3, 2, 1), [(4, 2, 7, 6)]),
    "adaptive_average_pool": (
        lambda x: (
            functional.adaptive_avg_pool2d(x, (3, 7))
            + functional.adaptive_avg_pool2d(x, 1)
        ),
        [(4, 2, 7, 5)],
    ),
    "adaptive_max_pool": (
        lambda x: functional.adaptive_max_pool2d(x, (3, 2)),
        [(4, 2, 7, 5)],
    ),
    "nearest": (nearest, [(3, 2, 3, 14)]),
    "bilinear": (bilinear, [(4, 2, 3, 5)]),
}
