"""Trains an unchanged PyTorch model on all the GPUs of a host, through Vulkan or OpenCL.

    model, optimizer = yoke.prepare(model, optimizer)

docs/python.md is the manual.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, Literal, TypeVar, overload

import torch

from . import _base_types, _cuda_habits, _functions, _modules, _optimizers
from . import _native as native
from ._errors import Error, Notice, UnsupportedError
from ._nodes import api, context
from ._recording import on_devices
from ._session import PRECISIONS, Settings, session
from ._settling import recorded, settle
from ._tensor import Tensor, guard_data_of_host_tensors

__all__ = [
    "Error",
    "Notice",
    "Tensor",
    "UnsupportedError",
    "explain",
    "init",
    "prepare",
    "to_devices",
    "usage",
    "verify",
    "wait",
]

_One = TypeVar("_One")
_Two = TypeVar("_Two")

_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
_PLACEMENTS = (None, "pipeline", "auto", "data")  # in the order of yk_placement
_BaseType = Literal["f32", "f16", "bf16", "nf4"] | None

_functions.install()
_cuda_habits.install()


def _joined(given: str | Sequence[Any] | None) -> bytes | None:
    return native.text(
        given if given is None or isinstance(given, str) else ",".join(map(str, given))
    )


def _dtype(option: str, given: str | torch.dtype) -> torch.dtype:
    dtype = _DTYPES.get(given, given)
    if dtype not in PRECISIONS:
        raise ValueError(f'{option} is {given!r}, and must be "f32", "f16" or "bf16"')
    return dtype


def init(
    *,
    devices: str | Sequence[str] | None = None,
    precision: str | torch.dtype = "f32",
    shares: str | Sequence[float] | None = None,
    seed: int = 0,
    placement: Literal["data", "pipeline", "auto"] | None = None,
    micro_batches: int = 0,
    stages: str | None = None,
    split: str | None = None,
    replicate: str | None = None,
    recompute: str | None = None,
    gradient_exchange: str | torch.dtype = "f32",
    kernels: str | None = None,
    host_import: str | None = None,
    timeout_seconds: float = 0,
    refuse_cpu_fallback: bool = False,
    max_memory_bytes: int = 0,
    max_buffer_bytes: int = 0,
    keep_bytes: int = Settings.keep_bytes,
    keep_gradient_bytes: int = Settings.keep_gradient_bytes,
) -> None:
    """Opens the devices. Call it before `prepare`, which otherwise opens them with the defaults.

    The options are those of yk_options and yk_placement_options. `keep_bytes` limits each tensor
    that stays usable after a step, and `keep_gradient_bytes` limits all consumed gradients together.
    """
    if session.is_open:
        raise Error("the devices are open already; call yoke.init once, and before yoke.prepare")
    if placement not in _PLACEMENTS:
        raise ValueError(f"placement is {placement!r}, and must be one of {_PLACEMENTS}")
    if min(max_memory_bytes, max_buffer_bytes, keep_bytes, keep_gradient_bytes) < 0:
        raise ValueError("a number of bytes must be 0 or more")
    settings = Settings(
        _dtype("precision", precision), seed, keep_bytes, keep_gradient_bytes, bool(recompute)
    )
    options = {
        "devices": _joined(devices),
        "shares": _joined(shares),
        "timeout_seconds": timeout_seconds,
        "refuse_cpu_fallback": refuse_cpu_fallback,
        "kernels": native.text(kernels),
        "max_buffer_bytes": max_buffer_bytes,
        "max_memory_bytes": max_memory_bytes,
        "gradient_exchange": PRECISIONS[_dtype("gradient_exchange", gradient_exchange)],
        "host_import": native.text(host_import),
    }
    filters = {"stages": stages, "split": split, "replicate": replicate, "recompute": recompute}
    where: dict[str, Any] = {name: native.text(text) for name, text in filters.items()}
    where.update(kind=_PLACEMENTS.index(placement), micro_batches=micro_batches)
    session.open(settings, options, where)
    guard_data_of_host_tensors()


def _open() -> None:
    if not session.is_open:
        init()


@overload
def prepare(only: _One, /, *, base_type: _BaseType = None) -> _One: ...
@overload
def prepare(first: _One, second: _Two, /, *, base_type: _BaseType = None) -> tuple[_One, _Two]: ...
@overload
def prepare(
    first: Any, second: Any, third: Any, /, *rest: Any, base_type: _BaseType = None
) -> tuple[Any, ...]: ...
def prepare(*objects: Any, base_type: _BaseType = None) -> Any:
    """Moves modules and optimizers to the devices, and returns the same objects.

    `base_type` says how the devices store the parameters that are frozen at this moment.
    """
    modules = [item for item in objects if isinstance(item, torch.nn.Module)]
    optimizers = [item for item in objects if isinstance(item, torch.optim.Optimizer)]
    for item in objects:
        if not isinstance(item, torch.nn.Module | torch.optim.Optimizer):
            raise TypeError(
                f"yoke.prepare takes modules and optimizers, and not a {type(item).__name__}; data "
                "loaders and schedulers work as they are"
            )
    for module in modules:
        _modules.check(module)
    for optimizer in optimizers:
        _optimizers.check(optimizer, session.settings.precision)
    _base_types.check(modules, base_type)
    _open()
    for module in modules:
        _modules.prepare(module, base_type)
    for optimizer in optimizers:
        _optimizers.prepare(optimizer)
    return objects[0] if len(objects) == 1 else objects


def to_devices(tensor: torch.Tensor) -> Tensor:
    """Returns a copy of a CPU tensor on the devices, so that the ops that follow run there."""
    _open()
    placed = on_devices(tensor)
    assert isinstance(placed, Tensor)
    return placed


def wait() -> None:
    """Runs all that the script has recorded, and waits until the devices have finished it."""
    _open()
    settle()
    session.wait_for(lambda: context.check(api.wait(context.pointer)))


def _owned(struct: str, pointer: int) -> Any:
    return native.STRUCT_TYPES[struct].from_address(pointer)


def usage() -> list[dict[str, Any]]:
    """Waits for the devices, and returns what each of them has done so far."""
    wait()
    results = []
    for index in range(api.device_count(context.pointer)):
        info = _owned("device_info", api.device_at(context.pointer, index))
        used = _owned("device_usage", api.device_usage_at(context.pointer, index))
        counts = {name: getattr(used, name) for name, _ in used._fields_}
        results.append({"id": info.id.decode(), "name": info.name.decode(), **counts})
    return results


def explain(*, everything: bool = False, json: bool = False) -> str:
    """Describes how the devices would share the recorded step. Call it after optimizer.step()."""
    _open()
    text = ctypes.c_char_p()
    options = native.options("explain_options", json=json, everything=everything)
    with recorded():
        session.wait_for(
            lambda: context.check(api.explain(context.pointer, options, ctypes.byref(text)))
        )
    return (text.value or b"").decode(errors="replace")


def verify() -> list[dict[str, Any]]:
    """Compares the recorded step on all devices with the same step on one. Call it like `explain`.

    Returns the differences, the worst first. Raises an Error if one exceeds its tolerance.
    """
    _open()
    with recorded():
        session.wait_for(lambda: context.check(api.verify(context.pointer, None)))
    results: list[dict[str, Any]] = []
    while pointer := api.difference_at(context.pointer, len(results)):
        found = _owned("difference", pointer)
        names = {"kind": found.kind.decode(), "name": found.name.decode()}
        results.append({**names, "difference": found.difference, "tolerance": found.tolerance})
    return results
