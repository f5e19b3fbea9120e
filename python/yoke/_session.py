"""The open context, and recording values into its step."""

from __future__ import annotations

import atexit
import ctypes
import dataclasses
import os
import queue
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch

from . import _native as native
from ._errors import Error, Notice, users_line
from ._metas import Meta
from ._nodes import Node, api, context, yk
from ._values import Operands, Value, identity

PRECISIONS = {torch.float32: native.F32, torch.float16: native.F16, torch.bfloat16: native.BF16}
SECONDS_BEFORE_PROGRESS = 2.0


@dataclasses.dataclass
class Settings:
    """The options of yoke.init that the package itself follows."""

    precision: torch.dtype = torch.float32
    seed: int = 0
    keep_bytes: int = 128 << 20
    keep_gradient_bytes: int = 16 << 20
    uses_scopes: bool = False


class Waiter:
    """Runs the library's long calls on a thread, so that the main thread still answers Ctrl-C.

    A call that is interrupted goes on, and the next use of the context waits for it.
    """

    def __init__(self) -> None:
        self.busy = False
        self._jobs: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self._failures: list[Exception] = []
        threading.Thread(target=self._serve, name="yoke", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception as failure:  # noqa: BLE001 - finish() raises it on the main thread
                self._failures.append(failure)

    def run(self, job: Callable[[], Any]) -> None:
        self.busy = True
        self._jobs.put(job)
        self.finish()

    def finish(self) -> None:
        done = threading.Lock()  # Ctrl-C could leave an Event's own lock held
        done.acquire()
        self._jobs.put(done.release)
        if not done.acquire(timeout=SECONDS_BEFORE_PROGRESS):
            self._wait_with_progress(done)
        self.busy = False
        if self._failures:
            raise self._failures.pop()

    @staticmethod
    def _wait_with_progress(done: threading.Lock) -> None:
        shows = sys.stderr is not None and sys.stderr.isatty()
        start = time.monotonic() - SECONDS_BEFORE_PROGRESS
        try:
            while not done.acquire(timeout=0.5):
                if shows:
                    seconds = time.monotonic() - start
                    words = f"yoke: compiling kernels or running a step, {seconds:.0f} s"
                    print(f"\r{words}", end="", file=sys.stderr, flush=True)
        finally:
            if shows:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class Session:
    def __init__(self) -> None:
        self.settings = Settings()
        self.is_open = False
        self.precision = torch.float32
        self.scope = ""
        self.skips_overflows = False
        self.retaining: weakref.WeakSet[Any] = weakref.WeakSet()  # the places of retain_grad()

        self.recording = 0  # counts the library's steps, also those that were abandoned
        self._in_step = False  # of the current recording
        self._step_is_open = False  # in the library, perhaps from an abandoned recording
        self._autocast = True
        self._notices: list[str] = []
        self._on_notice = native.NoticeCallback(self._note)

        # What has happened since a step last ran. See _settling.py.
        self.epoch = 0
        self.generation = 0  # like `epoch`, but it waits while any graph outlives its step
        self.watched: list[weakref.ref[Any]] = []  # cells that a step's end must look after
        self.updates: list[Any] = []
        self.postponed: list[Value] = []  # the newest graph at each batch that ended no step
        self.has_read = False
        self.has_differentiated = False
        self.has_narrow_products = False
        self.fresh_from = 0  # the order of the first value after that step or a backward pass
        self.settle: Callable[[], Any] = lambda: None

    def _note(self, _: Any, message: bytes) -> None:
        self._notices.append(message.decode(errors="replace"))

    def give_notices(self) -> None:
        while self._notices:
            warnings.warn(self._notices.pop(0), Notice, stacklevel=2)

    def open(self, settings: Settings, options: dict[str, Any], placement: dict[str, Any]) -> None:
        failure = native.Failure()
        given = native.options(
            "options",
            on_notice=self._on_notice,
            precision=PRECISIONS[settings.precision],
            **options,
        )
        if api.open(given, ctypes.byref(context.pointer), ctypes.byref(failure)) != 0:
            raise Error(failure.message.decode(errors="replace"))
        if api.set_placement(context.pointer, native.options("placement_options", **placement)):
            refusal = context.error()
            api.close(context.pointer)
            raise refusal
        self.settings = settings
        self.precision = settings.precision
        self.skips_overflows = settings.precision == torch.float16
        self._process = os.getpid()
        self.waiter = Waiter()
        self.is_open = True
        os.register_at_fork(after_in_child=self._leave_to_parent)
        atexit.register(self._close)
        self.give_notices()

    def _leave_to_parent(self) -> None:
        self.restart()
        self.waiter.busy = True  # so that ready() looks at the process

    def _close(self) -> None:
        if os.getpid() != self._process:
            return
        if self.waiter.busy:
            api.cancel(context.pointer)
            self.waiter.run(lambda: api.close(context.pointer))
        else:
            api.close(context.pointer)
        context.pointer.value = None
        self.restart()

    def ready(self) -> None:
        """Waits for a call that was interrupted. Call this before looking at any cell."""
        if self.waiter.busy:
            if os.getpid() != self._process:
                raise Error(
                    "a forked process, such as a DataLoader's worker, cannot use the tensors that "
                    "are on the devices; give it copies from .cpu()"
                )
            self.waiter.finish()

    def wait_for(self, job: Callable[[], Any]) -> None:
        try:
            self.waiter.run(job)
        finally:
            self.give_notices()

    def restart(self) -> None:
        """Abandons the recording. Values are recorded again when they are needed."""
        self.recording += 1
        self._in_step = False

    def step_has_ended(self) -> None:
        self.restart()
        self._step_is_open = False

    def between_steps(self) -> None:
        self.ready()
        if self._step_is_open:
            self.restart()
            api.step_begin(context.pointer)
            status = api.step_end_deferred(context.pointer)
            self.step_has_ended()
            context.check(status)

    def begin(self) -> None:
        if not self._in_step:
            self._step_is_open = True  # first, since Ctrl-C can arrive just after any call
            api.step_begin(context.pointer)
            context.checks = 0
            self._in_step = True

    def adopt_precision(self, dtype: torch.dtype) -> None:
        """Follows autocast. A step has one 16-bit type, and computes any other in f32."""
        if dtype != self.precision and not self.has_narrow_products:
            self.between_steps()
            self.wait_for(
                lambda: context.check(api.set_precision(context.pointer, PRECISIONS[dtype]))
            )
            self.precision = dtype
        self.has_narrow_products = True

    def skip_overflows(self) -> None:
        """Makes the optimizers skip an update whose gradients are not finite.

        The library does that while its loss scaling is on. Nothing uses the scale, which is kept
        high so that only a long run of overflows brings the library's notice.
        """
        if not self.skips_overflows:
            self.between_steps()
            options = native.options("loss_scaling_options", scale=2.0**40, growth_steps=1)
            context.check(api.set_loss_scaling(context.pointer, options))
            self.skips_overflows = True

    def random_key(self) -> int:
        """Draws from PyTorch's generator, so that its seed and its saved state cover dropout."""
        drawn = int(torch.randint(2**62, (), device="cpu"))
        return (drawn + self.settings.seed * 0x9E3779B97F4A7C15) % 2**64

    def node_of(self, value: Value) -> Any:
        """Returns the value's node in the open step, and records whatever that step still lacks."""
        recording = self.recording
        if value.recording == recording:
            return value.node
        if not self._in_step:
            self.begin()
        waiting = [value]
        try:
            while waiting:
                latest = waiting[-1]
                for earlier in latest.inputs:
                    if earlier.recording != recording:
                        waiting.append(earlier)
                        break
                else:
                    latest.node = self._record(latest)
                    latest.recording = recording
                    waiting.pop()
        except BaseException:
            self.restart()
            raise
        return value.node

    def _record(self, value: Value) -> Any:
        rule, meta = value.rule, value.meta
        if value.expiry:
            raise Error(f"the tensor {list(meta.shape)} is no longer available: {value.expiry}")
        if rule is identity and not value.pinned:
            return value.inputs[0].node
        if meta.count == 0:
            node = Node()
        else:
            checks = context.checks
            node = self._run_rule(value)
            if context.checks != checks and not value.checked_at:
                value.checked_at = users_line()
            if type(node) is not Node:
                return node
            if node.node == 0:
                raise context.error()
            if value.pinned or not value.is_exact:
                node = _conformed(node, meta, value.pinned)
        node.shape, node.dtype, node.from_data = meta.shape, meta.dtype, value.from_data
        node.host = value.host
        return node

    def _run_rule(self, value: Value) -> Any:
        arguments = value.arguments
        if value.inputs:
            if value.narrow != self._autocast:
                self._autocast = value.narrow
                api.set_autocast(context.pointer, value.narrow)
            arguments = [
                a.node if type(a) is Value else _nodes_of(a) if type(a) is Operands else a
                for a in arguments
            ]
        if not value.scope:
            return value.rule(value.meta, *arguments)
        api.scope_begin(context.pointer, value.scope.encode())
        result = value.rule(value.meta, *arguments)
        api.scope_end(context.pointer)
        return result


def _nodes_of(values: Operands) -> list[Node | None]:
    return [None if value is None else value.node for value in values]


def _conformed(node: Node, meta: Meta, pinned: bool) -> Node:
    """Rules may leave out axes of size 1, and may give an integer as a float."""
    if node.shape != meta.shape:
        node = node.reshape(meta.shape)
    if node.is_integer != meta.is_integer:
        node = yk.cast(node, native.I32 if meta.is_integer else native.F32)
    if pinned:
        node = node.expand(meta.shape)
    if node.node == 0:
        raise context.error()
    return node if node.dtype is None else Node.from_buffer_copy(node)


session = Session()
