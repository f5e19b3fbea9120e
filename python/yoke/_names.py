"""The names under which the library holds parameters and kept tensors, and freeing them."""

from __future__ import annotations

import collections
import itertools
import re
import weakref
from collections.abc import Callable, Hashable

from ._nodes import api, context

STEPS_BEFORE_RELEASE = 4

# What the library should free between two steps. The garbage collector may add to this at any time.
chores: collections.deque[Callable[[], object]] = collections.deque()

# Python would swallow a Ctrl-C that arrived in a __del__, so a name's death runs no Python code.
_on_death: dict[weakref.ref[Name], Callable[[], None]] = {}
_dead: collections.deque[weakref.ref[Name]] = collections.deque()


def _note_deaths() -> None:
    while _dead:
        _on_death.pop(_dead.popleft())()


def do_chores() -> None:
    _note_deaths()
    while chores:
        chores.popleft()()


class Name:
    """`on_death` is called some time after the last value that uses it is gone."""

    def __init__(self, text: bytes, on_death: Callable[[], None]) -> None:
        self.text = text
        _on_death[weakref.ref(self, _dead.append)] = on_death


_parameter_names: set[bytes] = set()


def _free_parameter(text: bytes) -> None:
    api.parameter_free(context.pointer, text)
    _parameter_names.discard(text)


def cleaned(wish: str) -> str:
    """Returns a name that fits the library's limit, and that a filter can select."""
    return re.sub(r"[,*!|\s]", "_", wish)[-100:]


def for_parameter(wish: str) -> Name:
    wish = cleaned(wish)
    candidates = itertools.chain([wish], (f"copy{n}.{wish}" for n in itertools.count(1)))
    text = next(text for text in map(str.encode, candidates) if text not in _parameter_names)
    _parameter_names.add(text)
    queue = chores.append
    return Name(text, lambda: queue(lambda: _free_parameter(text)))


class KeptNames:
    """The library records a step anew if a kept tensor has moved, so names are used again."""

    def __init__(self) -> None:
        self._returned: collections.deque[tuple[Hashable, bytes]] = collections.deque()
        self._free: dict[Hashable, dict[bytes, int]] = {}  # with the steps that each has been idle
        self._numbers = itertools.count(1)

    def _collect(self) -> None:
        _note_deaths()
        while self._returned:
            kind, text = self._returned.popleft()
            self._free.setdefault(kind, {})[text] = 0

    def take(self, kind: Hashable) -> Name:
        self._collect()
        free = self._free.get(kind, {})
        text = min(free) if free else f"kept{next(self._numbers)}".encode()
        free.pop(text, None)
        return Name(text, lambda: self._returned.append((kind, text)))

    def release_idle(self) -> None:
        """Frees the kept tensors whose names the latest steps have not taken again."""
        self._collect()
        for kind, free in list(self._free.items()):
            for text in list(free):
                free[text] += 1
                if free[text] > STEPS_BEFORE_RELEASE:
                    api.release(context.pointer, text)
                    del free[text]
            if not free:
                del self._free[kind]


kept = KeptNames()
