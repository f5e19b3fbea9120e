"""The twins of tests/ops/attention.c."""

from . import Rows

ROWS: Rows = {
    "spelled_out": (lambda q, k, v: (q @ k.T).softmax(1) @ v, [(7, 5)] * 3),
}
