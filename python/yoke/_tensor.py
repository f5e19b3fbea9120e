"""yoke.Tensor, which takes the place of PyTorch's autograd and of its kernels."""

from __future__ import annotations

import collections
import copy
import inspect
import operator
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils.hooks import RemovableHandle

from . import _autograd as autograd
from ._compositions.updates import check_and_unscale
from ._cuda_habits import NO_CUDA
from ._dispatch import Caller, dispatch
from ._errors import Error, Notice, UnsupportedError, users_line
from ._places import DETACH, Cell, Placed, Variable, View, become, with_history, wrap
from ._reading import lend, read, store
from ._recording import compute, on_devices
from ._rules.elementwise import convert
from ._session import session
from ._views import view
from ._writing import move_before_write, whole_parameter

# Without these, an op such as `linear` reaches __torch_dispatch__ whole.
_AUTOGRAD = (
    DispatchKeySet(DispatchKey.AutogradFunctionality)
    | DispatchKeySet(DispatchKey.AutogradOther)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
)

_REPLACED: dict[Any, Callable[..., Any]] = {
    torch.autograd.backward: autograd.backward,
    torch.autograd.grad: autograd.grad,
    torch._amp_foreach_non_finite_check_and_unscale_: check_and_unscale,
}

_AUGMENTED = "add and div floordiv lshift mod mul or pow rshift sub truediv xor"
_WRITING_OPERATORS = {"__setitem__", *(f"__i{name}__" for name in _AUGMENTED.split())}


def _writes_to_first(func: Any) -> bool:
    name = getattr(func, "__name__", "")
    is_private = name.startswith("_")
    return name in _WRITING_OPERATORS or (name.endswith("_") and not is_private)


def _requires_grad(arguments: Sequence[Any]) -> bool:
    return any(isinstance(a, torch.Tensor) and a.requires_grad for a in arguments)


def _tracked_on_devices(argument: Any) -> Any:
    """Below autograd, PyTorch would lose the history of a tensor of the host."""
    kind = type(argument)
    if kind is list or kind is tuple:
        if argument and type(argument[0]) is not int and isinstance(argument[0], torch.Tensor):
            return type(argument)(map(_tracked_on_devices, argument))
    elif isinstance(argument, torch.Tensor) and not isinstance(argument, Placed):
        if isinstance(argument, torch.nn.Parameter):
            warnings.warn(
                "a parameter on the CPU travels to the devices in every step, and its gradient "
                "travels back; pass its module to yoke.prepare",
                Notice,
                stacklevel=1,
            )
        if argument.requires_grad:
            return on_devices(argument)
    return argument


def _with_host_tensors_moved(
    func: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    tracks = torch.is_grad_enabled()
    first = args[0] if args else None
    written = (
        type(first) is not Tensor and isinstance(first, torch.Tensor) and _writes_to_first(func)
    )
    if written:
        move_before_write(first, tracks and _requires_grad(args))
    if not tracks:
        return args, kwargs
    moved = [a if type(a) in _STAYING else _tracked_on_devices(a) for a in args[written:]]
    kwargs = {k: a if type(a) in _STAYING else _tracked_on_devices(a) for k, a in kwargs.items()}
    return [first, *moved] if written else moved, kwargs


class GradientFunction:
    """The grad_fn of a result of an op. It only shows that the tensor has a history."""

    def name(self) -> str:
        return "YokeBackward"


class Tensor(Placed):
    """A tensor on Yoke's devices. Its `device` is the CPU, so that it mixes with plain tensors."""

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        replacement = _REPLACED.get(func)
        if replacement:
            return replacement(*args, **kwargs)
        try:
            args, kwargs = _with_host_tensors_moved(func, args, kwargs)
        except Error as error:
            error.locate(getattr(func, "__name__", str(func)))
            raise
        Caller.autocast = torch.is_autocast_enabled("cpu")
        with torch._C._ExcludeDispatchKeyGuard(_AUTOGRAD), torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return dispatch(func, args, kwargs or {})

    # These are asked for so often that they skip __torch_function__.

    @property
    def shape(self) -> torch.Size:
        return self.meta.size

    @property
    def dtype(self) -> torch.dtype:
        return self.meta.dtype

    def dim(self) -> int:
        return len(self.meta.shape)

    def numel(self) -> int:
        return self.meta.count

    # Reading.

    def item(self) -> Any:
        return read(self).item()

    def tolist(self) -> Any:
        return read(self).tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if self.requires_grad and torch.is_grad_enabled() and not force:
            raise RuntimeError(
                "Can't call numpy() on Tensor that requires grad. Use detach() first."
            )
        cell = whole_parameter(self)
        return (lend(wrap(self.meta, cell)) if cell else read(self)).numpy()

    def __dlpack__(self, **options: Any) -> Any:
        return read(self).__dlpack__(**options)

    # torch.tensor([loss, ...]) calls these with dispatch turned off.

    def __float__(self) -> float:
        return float(read(self))

    def __int__(self) -> int:
        return int(read(self))

    def __bool__(self) -> bool:
        return bool(read(self))

    def __index__(self) -> int:
        return operator.index(read(self))

    def share_memory_(self) -> torch.Tensor:
        raise UnsupportedError(f"{users_line()}: other processes cannot share the devices' tensors")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def cpu(self, memory_format: Any = None) -> torch.Tensor:
        """Returns a plain copy. A parameter, a buffer and a tensor with a history stay put."""
        is_stored = isinstance(self.place, Cell) and self.place.stored is not None
        return self if is_stored or (self.requires_grad and torch.is_grad_enabled()) else read(self)

    def cuda(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        raise UnsupportedError(f"{users_line()}: {NO_CUDA}")

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return f"yoke.{read(self).requires_grad_(self.requires_grad)!r}"

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.dim() == 0 else str(self), specification)

    def __reduce_ex__(self, protocol: Any) -> Any:
        host = read(self).requires_grad_(self.requires_grad)
        if isinstance(self, torch.nn.Parameter):
            host = torch.nn.Parameter(host, self.requires_grad)
        return host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user support deepcopy")
        stored = self.place.cell.stored if isinstance(self.place, Cell) else None
        if stored:
            twin = read(self)
            store(twin, stored.name.text.decode(), stored.is_buffer)
        else:
            twin = self.detach().clone()
        memo[id(self)] = twin.requires_grad_(self.requires_grad)
        own = {name: v for name, v in vars(self).items() if name not in ("meta", "place")}
        vars(twin).update(copy.deepcopy(own, memo))
        return twin

    # Autograd.

    def _variable(self) -> Variable:
        place = self.place
        if place.variable is None:
            place.variable = Variable(requires_grad=False)
        return place.variable

    @property
    def requires_grad(self) -> bool:
        return self.place.tracks()

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("you can only change requires_grad flags of leaf variables")
        if not self.meta.is_float:
            raise RuntimeError("only Tensors of floating point dtype can require gradients")
        self._variable().requires_grad = wanted

    def requires_grad_(self, requires_grad: bool = True) -> torch.Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        variable = self.place.variable
        return (variable is not None and variable.requires_grad) or not self.place.tracks()

    @property
    def grad_fn(self) -> Any:
        if self.is_leaf:
            return None
        origin = self.place.get().origin
        return origin[0] if origin else GradientFunction()

    @property
    def grad(self) -> torch.Tensor | None:
        variable = self.place.variable
        if variable is None or variable.gradient is None:
            return None
        if variable.gradient_tensor is None:
            variable.gradient_tensor = wrap(self.meta, variable.gradient)
        return variable.gradient_tensor

    @grad.setter
    def grad(self, gradient: torch.Tensor | None) -> None:
        variable = self._variable()
        if gradient is None:
            variable.set_gradient(None)
            return
        if gradient.shape != self.shape:
            raise RuntimeError(
                f"the gradient {list(gradient.shape)} does not have the shape {list(self.shape)}"
            )
        if not isinstance(gradient, Placed):
            move_before_write(gradient, needs_gradient=False)
        placed = on_devices(gradient)
        if isinstance(placed.place, Cell):
            placed.place.gradient_of = variable.cell
        variable.set_gradient(placed.place, placed)

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    _grad = grad

    def backward(
        self,
        gradient: torch.Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        if not self.requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        holder: Any = self._variable() if self.is_leaf else self.place.get()
        if holder.hooks is None:
            holder.hooks = collections.OrderedDict()
        handle = RemovableHandle(holder.hooks)
        holder.hooks[handle.id] = hook
        return handle

    def register_post_accumulate_grad_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        if not (self.requires_grad and self.is_leaf):
            raise RuntimeError("post accumulate grad hooks need a leaf that requires a gradient")
        variable, link = self._variable(), weakref.ref(self)
        if variable.hooks_after is None:
            variable.hooks_after = collections.OrderedDict()
        handle = RemovableHandle(variable.hooks_after)
        variable.hooks_after[handle.id] = lambda: hook(link())
        return handle

    def retain_grad(self) -> None:
        if not self.is_leaf and not self.retains_grad:
            self._variable()
            session.retaining.add(self.place)

    @property
    def retains_grad(self) -> bool:
        return self.place in session.retaining

    def detach_(self) -> torch.Tensor:
        if self.is_leaf:
            return self.requires_grad_(False)
        self.place = View(self.place, self.meta, DETACH, self.meta)
        return self

    @property
    def data(self) -> torch.Tensor:
        return view(self, DETACH, self.meta)

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        """The tensor gets other storage, so views of its earlier content keep that content."""
        if other is self:
            return
        session.ready()
        if (
            isinstance(other, Placed)
            and other.place.cell.stored
            and other.place.cell is not self.place.cell
        ):
            warnings.warn(
                f"{users_line()}: assigning to .data copies the other parameter, and does not tie "
                "the two; to tie them, assign the parameter itself, as in b.weight = a.weight",
                Notice,
                stacklevel=2,
            )
        earlier = self.place
        stored = earlier.stored if isinstance(earlier, Cell) else None
        with torch.no_grad():
            content = on_devices(other)
            meta = content.meta
            cell = Cell(compute(convert, meta, (content,)))
        if not self.is_leaf:
            cell.set(with_history(cell.value, earlier.get()))
        cell.variable = earlier.variable
        if isinstance(earlier, Cell) and stored and stored.meta.shape == meta.shape:
            earlier.hand_over(cell)
        become(self, meta, cell)
        if stored and not cell.stored:
            store(self, stored.name.text.decode(), stored.is_buffer)


Placed.concrete = Tensor
_STAYING = frozenset((Tensor, bool, float, int, type(None)))


def guard_data_of_host_tensors() -> None:
    """`plain.data = x` would give a plain tensor the storage of x, which has no memory."""
    original = inspect.getattr_static(torch.Tensor, "data")

    def set_data(tensor: torch.Tensor, other: torch.Tensor) -> None:
        original.__set__(tensor, read(other) if isinstance(other, Placed) else other)

    torch.Tensor.data = property(original.__get__, set_data)
