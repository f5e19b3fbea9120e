"""Runs one peer as a worker (see workers.py). The arguments are its module and its Request."""

import importlib
import json
import os
import sys
import time
from typing import TextIO

from ..errors import Absent
from ..host import Device
from ..work import Work
from .serving import Peer, Request


def create(module: str, encoded: str) -> Peer:
    fields = json.loads(encoded)
    request = Request(
        Work(**fields.pop("work")), Device(**fields.pop("device")), **fields
    )
    try:
        peer: Peer = importlib.import_module(f".{module}", __package__).create(request)
    except ModuleNotFoundError as error:
        raise Absent(
            f"{sys.executable} has no {error.name}; install it with pip"
        ) from None
    return peer


def serve(replies: TextIO) -> None:
    def reply(fields: dict[str, object]) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    try:
        peer = create(*sys.argv[1:])
    except Absent as reason:
        reply({"absent": str(reason)})
        return
    reply({"name": peer.name})
    for line in sys.stdin:
        start = time.perf_counter()
        peer.run(int(line))
        reply({"seconds": time.perf_counter() - start} | peer.observe())


# Whatever the peers' libraries print must stay out of the replies.
with os.fdopen(os.dup(sys.stdout.fileno()), "w") as original_output:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    serve(original_output)
