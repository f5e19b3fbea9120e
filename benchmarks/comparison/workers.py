"""Each side runs in processes of its own, which wait, idle, while the others are timed.

A worker first writes a line of JSON with its "name", or with why it is "absent". Then, for each
line with a count that it reads, it repeats its step so often and writes the fields of a Reply.
If the line ends in "trace", Yoke's side also writes a trace of those steps.
"""

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from .errors import Absent, Failure
from .rounds import Reply

SHOWN_LINES = 6  # of what a failed program wrote
CLOSING_SECONDS = 10


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Process:
    """A program that writes lines of JSON."""

    _child: subprocess.Popen[bytes]
    _messages: IO[bytes]

    def send(self, request: str) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # the next read tells why
            self._child.stdin.write(f"{request}\n".encode())

    def lines(self) -> Iterator[dict[str, Any]]:
        """Up to the program's end, which must be a success."""
        assert self._child.stdout
        for line in self._child.stdout:
            try:
                yield json.loads(line)
            except ValueError:
                raise self._failure(f"wrote {line[:80]!r}, which is no JSON") from None
        if self._child.wait() != 0:
            raise self._failure(f"ended with status {self._child.returncode}")

    def receive(self) -> dict[str, Any]:
        for message in self.lines():
            return message
        raise self._failure("ended without a reply")

    def _failure(self, what: str) -> Failure:
        self._messages.seek(0)
        last = self._messages.read().decode(errors="replace").splitlines()
        return Failure("\n".join([f"a program {what}", *last[-SHOWN_LINES:]]))


@contextmanager
def launched(command: Command) -> Iterator[Process]:
    """The end of its input tells the program to end. One that does not is killed."""
    with tempfile.TemporaryFile() as messages:
        try:
            child = subprocess.Popen(
                command.words,
                env={**os.environ, **command.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                bufsize=0,
            )
        except OSError as error:
            raise Failure(f"cannot run {command.words[0]}: {error}") from None
        with child:
            try:
                yield Process(child, messages)
            finally:
                with suppress(subprocess.TimeoutExpired):
                    child.communicate(timeout=CLOSING_SECONDS)
                child.kill()


def output_of(command: Command) -> list[dict[str, Any]]:
    with launched(command) as process:
        return list(process.lines())


class Worker:
    """One side. Of several processes that work together, the first speaks for all."""

    def __init__(self, processes: Sequence[Process]) -> None:
        self._processes = processes
        greeting = self._receive()
        if "absent" in greeting:
            raise Absent(greeting["absent"])
        self.name: str = greeting["name"]

    def _receive(self) -> dict[str, Any]:
        first, *_ = [process.receive() for process in self._processes]
        return first

    def run(self, repeats: int, traced: bool = False) -> Reply:
        for process in self._processes:
            process.send(f"{repeats} trace" if traced else str(repeats))
        fields = self._receive()
        outputs = [math.nan if x is None else x for x in fields.pop("outputs")]
        return Reply(outputs=outputs, **fields)


@contextmanager
def started(*commands: Command) -> Iterator[Worker]:
    with ExitStack() as stack:
        yield Worker([stack.enter_context(launched(command)) for command in commands])
