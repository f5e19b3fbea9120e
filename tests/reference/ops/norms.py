"""The twins of tests/ops/norms.c."""

from torch import Tensor
from torch.nn import functional

from . import Rows


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True)


ROWS: Rows = {
    "l2_normalize": (lambda x: functional.normalize(x, dim=-1), [(7, 33)]),
    "batch_norm": (batch_norm, [(7, 3, 4, 5), (3,), (3,)]),
}
