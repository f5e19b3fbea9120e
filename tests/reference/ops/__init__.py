"""PyTorch twins of the rows in tests/ops/table. Each module has ROWS."""

from collections.abc import Callable

from torch import Tensor

Shape = tuple[int, ...]
Rows = dict[str, tuple[Callable[..., Tensor], list[Shape]]]
