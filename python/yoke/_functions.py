"""torch.autograd.Function on the devices' tensors.

PyTorch's own autograd never sees those tensors, so Yoke calls `forward` and `backward` itself.
"""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import FunctionCtx
from torch.utils.hooks import RemovableHandle

from ._autograd import as_gradient
from ._errors import Error
from ._places import Placed, tensor_of
from ._recording import value_of
from ._session import session
from ._values import Value, detach


class Call(FunctionCtx):  # type: ignore[misc,unused-ignore]
    """The `ctx` of one call, which is also the grad_fn of its results."""

    to_save: tuple[Any, ...] | None = ()
    dirty_tensors: tuple[torch.Tensor, ...] = ()
    non_differentiable: tuple[torch.Tensor, ...] = ()
    materialize_grads = True

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self._forward_cls = function
        self._hooks: collections.OrderedDict[int, Any] = collections.OrderedDict()
        self._received: dict[int, torch.Tensor] = {}
        self._results: list[Any] = []
        tracks = torch.is_grad_enabled()
        self.needs_input_grad = tuple(
            tracks and isinstance(a, torch.Tensor) and a.requires_grad for a in arguments
        )
        pairs = zip(arguments, self.needs_input_grad, strict=True)
        self.input_values = [value_of(a) if needed else None for a, needed in pairs]

    def name(self) -> str:
        return f"{self._forward_cls.__name__}Backward"

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        handle = RemovableHandle(self._hooks)
        self._hooks[handle.id] = hook
        return handle

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self.to_save is None:
            raise Error("backward() has already freed the saved tensors; give retain_graph=True")
        return self.to_save

    def release(self) -> None:
        self.to_save = None

    def adopt(self, results: tuple[Any, ...]) -> tuple[Any, ...]:
        """Returns the results of `forward`, with this call as their history."""
        self._results = [
            (r.shape, r.dtype) if isinstance(r, torch.Tensor) else None for r in results
        ]
        # All contents come first, so that no other value lies between this call's results.
        with torch.no_grad():
            contents = {i: value_of(r).untracked() for i, r in enumerate(results) if self._flows(r)}
        return tuple(
            self._attach(index, result, contents[index]) if index in contents else result
            for index, result in enumerate(results)
        )

    def _flows(self, result: Any) -> bool:
        is_float = isinstance(result, torch.Tensor) and result.is_floating_point()
        return is_float and not any(result is other for other in self.non_differentiable)

    def _attach(self, index: int, result: torch.Tensor, content: Value) -> torch.Tensor:
        value = content.derive(content.meta, detach, tracked=True)
        value.origin = (self, index)
        if isinstance(result, Placed) and any(result is other for other in self.dirty_tensors):
            result.place.put(value)
            return result
        tensor = tensor_of(value)
        if self.to_save and not result.requires_grad:
            # With its history, a saved result can be differentiated a second time.
            self.to_save = tuple(tensor if saved is result else saved for saved in self.to_save)
        return tensor

    def receive(self, index: int, gradient: torch.Tensor) -> None:
        self._received[index] = gradient

    def run_backward(self) -> Iterator[tuple[Value, Value]]:
        """Yields each input that gets a gradient, with that gradient."""
        received, self._received = self._received, {}
        if not received:
            return
        for index, layout in enumerate(self._results):
            if index not in received and layout and self.materialize_grads:
                received[index] = torch.zeros(layout[0], dtype=layout[1])
        flowing = tuple(received.get(index) for index in range(len(self._results)))
        function = self._forward_cls
        overrides_vjp = function.vjp is not torch.autograd.Function.vjp
        found = (function.vjp if overrides_vjp else function.backward)(self, *flowing)
        gradients = found if isinstance(found, tuple) else (found,)
        for hook in list(self._hooks.values()):
            gradients = hook(gradients, flowing) or gradients
        if len(gradients) < len(self.input_values):
            raise RuntimeError(
                f"function {self.name()} returned {len(gradients)} gradients, and not "
                f"{len(self.input_values)}"
            )
        for value, gradient in zip(self.input_values, gradients, strict=False):
            if value is not None and gradient is not None:
                yield value, as_gradient(gradient, value.meta)


def _apply_on_devices(function: Any, *args: Any, **kwargs: Any) -> Any:
    session.ready()
    separates_setup = function.setup_context is not torch.autograd.Function.setup_context
    if kwargs or separates_setup:
        bound = inspect.signature(function.forward).bind(
            *(() if separates_setup else (None,)), *args, **kwargs
        )
        bound.apply_defaults()
        args = bound.args[0 if separates_setup else 1 :]
    call = Call(function, args)
    with torch.no_grad():
        if separates_setup:
            results = function.forward(*args)
            function.setup_context(call, args, results)
        else:
            results = function.forward(call, *args)
    if not any(call.needs_input_grad):
        return results
    return call.adopt(results) if isinstance(results, tuple) else call.adopt((results,))[0]


def install() -> None:
    """Functions that get no tensor of the devices run as before."""
    original = inspect.getattr_static(torch.autograd.Function, "apply")

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(a, Placed) for a in (*args, *kwargs.values())):
            return _apply_on_devices(function, *args, **kwargs)
        return original.__get__(None, function)(*args, **kwargs)

    torch.autograd.Function.apply = classmethod(apply)
