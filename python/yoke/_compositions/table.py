"""The table of compositions.

A composition does one of PyTorch's ops by calling others on the tensors themselves. It takes all the
op's arguments in the order of the op's schema. With NotImplemented, it leaves the op to the rules.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

COMPOSITIONS: dict[str, Callable[..., Any]] = {}  # keyed as the rules are


def composition(names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        COMPOSITIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register
