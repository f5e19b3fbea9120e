"""The twins of tests/ops/windows.c."""

from torch.nn import functional

from . import Rows

ROWS: Rows = {
    "convolution": (
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1, dilation=2),
        [(4, 3, 8, 7), (5, 3, 3, 2)],
    ),
    "overlapping_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1), [(4, 2, 7, 6)]),
    "tied_pool": (lambda x: functional.max_pool2d(x.relu() + 1, 2), [(4, 2, 5, 7)]),
}
