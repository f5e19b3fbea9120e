"""The twins of tests/ops/table/norms.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True)


def batch_norm_in_groups(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.cat([batch_norm(group, weight, bias) for group in x.split(2)])


ROWS: Rows = {
    "l2_normalize": (lambda x: functional.normalize(x, dim=-1), [(7, 33)]),
    "batch_norm": (batch_norm, [(7, 3, 4, 5), (3,), (3,)]),
    "batch_norm_in_groups": (batch_norm_in_groups, [(7, 3, 4, 5), (3,), (3,)]),
    "layer_norm": (
        lambda x, w, b: functional.layer_norm(x, (5, 11), w, b),
        [(3, 2, 5, 11), (5, 11), (5, 11)],
    ),
    "group_norm": (
        lambda x, w, b: functional.group_norm(x, 2, w, b),
        [(7, 6, 2, 3), (6,), (6,)],
    ),
    "instance_norm": (lambda x: functional.instance_norm(x, eps=0.1), [(7, 3, 6)]),
    "rms_norm": (lambda x, w: functional.rms_norm(x, (33,), w, 1e-3), [(7, 33), (33,)]),
}
