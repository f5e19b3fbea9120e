"""The table of rules.

A rule records one of PyTorch's ops in the library. It takes the meta of its result, and then all the
op's arguments in the order of the op's schema, with a node in the place of each tensor. PyTorch has
already checked those arguments. The result may lack axes of size 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .._values import Rule

_Function = TypeVar("_Function", bound=Rule)

RULES: dict[str, Rule] = {}  # by an op's name, or by the name of one overload, such as "max.dim"
PRODUCTS: set[Rule] = set()  # in 16 bits, these round their operands and use the matrix units


def rule(names: str, is_product: bool = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(names.split(), function))
        if is_product:
            PRODUCTS.add(function)
        return function

    return register
