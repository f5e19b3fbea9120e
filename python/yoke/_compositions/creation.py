"""Making, filling, converting and reading tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._cuda_habits import NO_CUDA
from .._errors import UnsupportedError
from .._metas import FLOATS
from .._places import Placed
from .._reading import read
from .._recording import call, compute, on_devices
from .._rules.elementwise import filled
from .._writing import copy_into, write
from .table import COMPOSITIONS, composition

aten = torch.ops.aten


def _check_device(device: torch.device | None) -> None:
    if device is not None and device.type == "cuda":
        raise UnsupportedError(NO_CUDA)


def full(shape: Sequence[int], number: float, dtype: torch.dtype, device: Any) -> torch.Tensor:
    """Integers and booleans are made on the host, where using them as indices costs no read."""
    _check_device(device)
    if dtype in FLOATS and (device is None or device.type == "cpu"):
        return call(filled, shape, dtype, number)
    return torch.full(tuple(shape), number, dtype=dtype, device=device)


def _like(number: float) -> Callable[..., torch.Tensor]:
    return lambda x, dtype, _, device, *__: full(x.shape, number, dtype or x.dtype, device)


def _new(number: float) -> Callable[..., torch.Tensor]:
    return lambda x, shape, dtype, _, device, __: full(shape, number, dtype or x.dtype, device)


composition("zeros_like.default empty_like.default")(_like(0))
composition("ones_like.default")(_like(1))
composition("new_zeros.default new_empty.default")(_new(0))
composition("new_ones.default")(_new(1))


@composition("full_like.default")
def full_like(x: torch.Tensor, number: float, *options: Any) -> torch.Tensor:
    return _like(number)(x, *options)


@composition("new_full.default")
def new_full(x: torch.Tensor, shape: Sequence[int], number: float, *options: Any) -> torch.Tensor:
    return _new(number)(x, shape, *options)


@composition("new_empty_strided.default")
def new_strided(x: torch.Tensor, shape: Sequence[int], _: Any, *options: Any) -> torch.Tensor:
    return _new(0)(x, shape, *options)


@composition("fill_.Scalar fill_.Tensor zero_")
def fill_in_place(x: Placed, filling: Any = 0) -> Placed:
    if isinstance(filling, torch.Tensor):
        copy_into(x, filling)
    elif x.place.tracks() and torch.is_grad_enabled():
        write(x, fill(x, filling).place.get())
    else:
        write(x, compute(filled, x.meta, (filling,)))
    return x


@composition("fill.Scalar fill.Tensor zero")
def fill(x: torch.Tensor, filling: Any = 0) -> torch.Tensor:
    """The result keeps x's history, with a gradient of zero."""
    return on_devices(x).masked_fill(torch.tensor(True), filling)


@composition("copy_.default")
def copy_in_place(x: Placed, source: Any, _: bool) -> Placed:
    copy_into(x, source if isinstance(source, torch.Tensor) else torch.tensor(source))
    return x


@composition("copy.default")
def copy(x: torch.Tensor, source: torch.Tensor, _: bool) -> torch.Tensor:
    return on_devices(source).to(x.dtype).expand(x.shape).clone()


@composition("_to_copy.default")
def to_other_place(x: Placed, dtype: Any, layout: Any, device: Any, *_: Any) -> Any:
    """The devices have no float64, so a tensor that is converted to it comes to the host."""
    _check_device(device)
    if layout not in (None, torch.strided):
        raise UnsupportedError(f"the devices have no {layout} tensors")
    if device is not None and device.type == "meta":
        return torch.empty(x.shape, dtype=dtype or x.dtype, device=device)
    if dtype == torch.float64 and not (x.place.tracks() and torch.is_grad_enabled()):
        return read(x).to(dtype)
    return NotImplemented


@composition("_local_scalar_dense item")
def item(x: Placed) -> Any:
    return read(x).item()


@composition("equal.default")
def equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


@composition("allclose")
def all_close(a: torch.Tensor, b: torch.Tensor, *tolerances: Any) -> bool:
    return bool(torch.isclose(a, b, *tolerances).all())


@composition("_has_compatible_shallow_copy_type")
def can_take_data(*_: Any) -> bool:
    return True


@composition("is_pinned")
def is_pinned(*_: Any) -> bool:
    return False


@composition("_is_all_true")
def is_all_true(x: torch.Tensor) -> torch.Tensor:
    return x.all()


@composition("_is_any_true")
def is_any_true(x: torch.Tensor) -> torch.Tensor:
    return x.any()


@composition("is_same_size")
def is_same_size(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.shape == b.shape)


# Noise is drawn by PyTorch's own generator, so a seeded script gets the noise that it gets on a CPU.


def _blank(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)


def _noise_like(op: Any) -> Callable[..., torch.Tensor]:
    arguments = op._schema.arguments[1:]

    def draw(x: torch.Tensor, *values: Any) -> torch.Tensor:
        return op(_blank(x), **{a.name: value for a, value in zip(arguments, values, strict=True)})

    return draw


def _noise_in_place(op: Any) -> Callable[..., torch.Tensor]:
    def draw(x: Placed, *values: Any) -> Any:
        if any(isinstance(value, Placed) for value in values):
            return NotImplemented
        copy_into(x, _noise_like(op)(x, *values))
        return x

    return draw


for _names, _maker in (
    ("rand_like randint_like randn_like", _noise_like),
    (
        "bernoulli_ cauchy_ exponential_ geometric_ log_normal_ normal_ random_ uniform_",
        _noise_in_place,
    ),
):
    for _name in _names.split():
        _packet = getattr(aten, _name)
        for _overload in _packet.overloads():
            if "out" not in _overload:
                COMPOSITIONS[f"{_name}.{_overload}"] = _maker(getattr(_packet, _overload))


@composition("bernoulli.default")
def bernoulli(chances: torch.Tensor, generator: Any) -> torch.Tensor:
    return (torch.rand(chances.shape, generator=generator) < chances).to(chances.dtype)


@composition("bernoulli.Tensor")
def bernoulli_like(x: torch.Tensor, chances: torch.Tensor, generator: Any) -> torch.Tensor:
    return bernoulli(chances.expand(x.shape), generator).to(x.dtype)


@composition("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor")
def normal(mean: Any, deviation: Any, generator: Any) -> torch.Tensor:
    """As in PyTorch, no gradient flows into the sample's mean and deviation."""
    tensors = [x for x in (mean, deviation) if isinstance(x, torch.Tensor)]
    shape = torch.broadcast_shapes(*(x.shape for x in tensors))
    noise = torch.randn(shape, dtype=tensors[0].dtype, generator=generator)
    sample = noise * deviation + mean
    return torch.where(torch.tensor(True), sample.detach(), sample)


@composition("multinomial.default")
def multinomial(weights: torch.Tensor, count: int, replaces: bool, generator: Any) -> torch.Tensor:
    """The index with the largest ratio of its weight to exponential noise is a fair draw."""
    if replaces and count > 1:
        bounds = weights.detach().cumsum(-1)
        draws = torch.rand(*weights.shape[:-1], count, generator=generator) * bounds[..., -1:]
        return (draws.unsqueeze(-1) >= bounds[..., :-1].unsqueeze(-2)).sum(-1)
    noise = torch.empty(weights.shape).exponential_(generator=generator)
    return (weights.detach() / noise).topk(count).indices
