"""F.interpolate. The library has the usual modes, and the others are products with a matrix."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import UnsupportedError
from .._recording import call
from .._rules.windows import upsample
from .table import composition

NEAREST, BILINEAR, BILINEAR_ALIGNED = range(3)  # yk_upsample_mode


@functools.lru_cache(maxsize=64)
def _matrix(
    name: str, axes: int, count: int, size: int | None, scale: float | None, *aligned: bool
) -> torch.Tensor:
    """Returns [count, new count]. Interpolating is linear, so PyTorch's own op gives the weights."""
    basis = torch.eye(count).view(count, 1, *[1] * (axes - 1), count)
    sizes = None if size is None else [*[1] * (axes - 1), size]
    scales = None if scale is None else [*[1.0] * (axes - 1), scale]
    return getattr(torch.ops.aten, name).vec(basis, sizes, *aligned, scales).view(count, -1)


def _interpolation(name: str, axes: int) -> Callable[..., torch.Tensor]:
    def interpolate(x: torch.Tensor, sizes: Sequence[int] | None, *rest: Any) -> torch.Tensor:
        *aligned, scales = rest
        if not x.is_floating_point():
            raise UnsupportedError(
                "the devices interpolate only floats; convert with .float() first"
            )
        exact = sizes or [count * scale for count, scale in zip(x.shape[2:], scales, strict=True)]
        if name in ("upsample_nearest2d", "upsample_bilinear2d") and all(
            s == int(s) for s in exact
        ):
            mode = NEAREST if not aligned else BILINEAR_ALIGNED if aligned[0] else BILINEAR
            return call(upsample, (*x.shape[:2], *map(int, exact)), x.dtype, x, mode)
        for side in range(axes):
            wanted = (sizes[side], None) if sizes else (None, scales[side])
            matrix = _matrix(name, axes, x.shape[2 + side], *wanted, *aligned)
            if "nearest" in name:
                x = x.index_select(2 + side, matrix.argmax(0))
            else:
                x = (x.movedim(2 + side, -1) @ matrix.to(x.dtype)).movedim(-1, 2 + side)
        return x

    return interpolate


_MODES = {
    1: ("upsample_nearest1d", "_upsample_nearest_exact1d", "upsample_linear1d"),
    2: (
        "upsample_nearest2d",
        "_upsample_nearest_exact2d",
        "upsample_bilinear2d",
        "_upsample_bilinear2d_aa",
        "upsample_bicubic2d",
        "_upsample_bicubic2d_aa",
    ),
    3: ("upsample_nearest3d", "_upsample_nearest_exact3d", "upsample_trilinear3d"),
}
for _axes, _names in _MODES.items():
    for _name in _names:
        composition(f"{_name}.vec")(_interpolation(_name, _axes))
