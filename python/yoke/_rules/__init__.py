"""PyTorch's ops that are calls of the library."""

from . import elementwise, indexing, losses, norms, products, reductions, windows
from .table import PRODUCTS, RULES

__all__ = [
    "PRODUCTS",
    "RULES",
    "elementwise",
    "indexing",
    "losses",
    "norms",
    "products",
    "reductions",
    "windows",
]
