"""PyTorch's ops that are made of other ops, or that need the host."""

from . import (
    creation,
    indexing,
    layers,
    pooling,
    recurrent,
    resampling,
    shapes,
    statistics,
    updates,
)
from .table import COMPOSITIONS

__all__ = [
    "COMPOSITIONS",
    "creation",
    "indexing",
    "layers",
    "pooling",
    "recurrent",
    "resampling",
    "shapes",
    "statistics",
    "updates",
]
