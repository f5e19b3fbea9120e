"""The twins of tests/ops/indexing.c."""

from . import Rows

ROWS: Rows = {
    "views": (lambda x: x.transpose(0, 2).reshape(4, 21).T.reshape(6, 14), [(7, 3, 4)]),
}
