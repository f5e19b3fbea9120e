"""The twins of tests/ops/reductions.c."""

from . import Rows

ROWS: Rows = {
    "sum_of_batch": (lambda x: x.sum(0), [(7, 33)]),
    "mean_of_middle": (lambda x: x.mean(1), [(7, 33, 3)]),
    "max_of_batch": (lambda x: x.relu().amax(0), [(3, 33)]),
    "logsumexp_of_all": (lambda x: (x * 100).logsumexp((0, 1)), [(7, 33)]),
}
