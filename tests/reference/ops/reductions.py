"""The twins of tests/ops/table/reductions.c."""

from . import Rows

ROWS: Rows = {
    "sum_of_batch": (lambda x: x.sum(0), [(7, 33)]),
    "mean_of_middle": (lambda x: x.mean(1), [(7, 33, 3)]),
    "max_of_batch": (lambda x: x.relu().amax(0), [(3, 33)]),
    "logsumexp_of_all": (lambda x: (x * 100).logsumexp((0, 1)), [(7, 33)]),
    "min_of_last": (lambda x: x.amin(-1), [(7, 33)]),
    "variances": (lambda x: x.var(0) + x.var(-1, correction=0), [(9, 9)]),
    "softmax_of_last": (lambda x: (x * 8).softmax(-1), [(3, 67)]),
    "softmax_of_batch": (lambda x: x.softmax(0), [(7, 33)]),
    "log_softmax_of_batch": (lambda x: (x * 8).log_softmax(0), [(7, 33)]),
}
