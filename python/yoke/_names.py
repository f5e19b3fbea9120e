"""The names under which the library holds parameters and kept tensors.

The library cannot free a parameter, and it records a step anew if a kept tensor has moved. A name
that nothing uses any more is therefore given to the next tensor of its shape.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Hashable

from ._nodes import api, context

STEPS_BEFORE_RELEASE = 4


class Name:
    """It returns to its pool when the last value that uses it is gone."""

    def __init__(self, pool: Pool, kind: Hashable, text: bytes) -> None:
        self.pool = pool
        self.kind = kind
        self.text = text

    def __del__(self) -> None:
        self.pool.returned.append((self.kind, self.text))


class Pool:
    def __init__(self) -> None:
        self.returned: collections.deque[tuple[Hashable, bytes]] = collections.deque()
        self._free: dict[Hashable, dict[bytes, int]] = {}  # with the steps that each has been idle
        self._known: set[str] = set()
        self._numbers = itertools.count(2)

    def _collect(self) -> None:
        while self.returned:
            kind, text = self.returned.popleft()
            self._free.setdefault(kind, {})[text] = 0

    def take(self, kind: Hashable, wish: str) -> Name:
        self._collect()
        # A filter could not name these characters.
        wish = re.sub(r"[,*!|\s]", "_", wish)[-100:]
        free = self._free.get(kind)
        if free:
            text = wish.encode() if wish.encode() in free else min(free)
            del free[text]
            return Name(self, kind, text)
        unique = wish
        while unique in self._known:
            unique = f"{next(self._numbers)}.{wish}"
        self._known.add(unique)
        return Name(self, kind, unique.encode())

    def release_idle(self) -> None:
        """Frees the kept tensors whose names the latest steps have not taken again."""
        self._collect()
        for kind, free in list(self._free.items()):
            for text in list(free):
                free[text] += 1
                if free[text] > STEPS_BEFORE_RELEASE:
                    api.release(context.pointer, text)
                    self._known.discard(text.decode())
                    del free[text]
            if not free:
                del self._free[kind]


parameters = Pool()
kept = Pool()
