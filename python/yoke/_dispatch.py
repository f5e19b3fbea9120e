"""Finding the way to run each of PyTorch's ops.

In order of preference, an op is a view, a composition of other ops, a rule that calls the library,
or one of PyTorch's own decompositions. An op that works in place runs its pure twin.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._pytree import tree_leaves, tree_map_only

from ._compositions import COMPOSITIONS
from ._errors import Error, UnsupportedError
from ._metas import MAX_CACHED, Meta, dense, meta_of
from ._places import Placed, tensor_of
from ._reading import read
from ._recording import HALVES, PLAIN, compute, on_devices, part
from ._rules import PRODUCTS, RULES
from ._session import session
from ._values import Value
from ._views import RESHAPE, STEPS, view
from ._writing import copy_into, write

aten = torch.ops.aten

COMPOSITE = DispatchKey.CompositeImplicitAutograd

# A tensor of the devices has no memory on the host, and C++ code that reads it would crash. The
# guard against that takes time, so the most frequent ops go without it.
READS_MEMORY = "reads a tensor's memory on the host, so it needs a copy from .cpu()"
NEVER_READ_MEMORY = {aten.reshape.default, aten.to.dtype, aten.flatten.using_ints}

# The decompositions of these internal ops differ from their kernels, in results or in gradients.
UNFAITHFUL = {
    "_batch_norm_with_update",
    "_native_batch_norm_legit",
    "_safe_softmax",
    "_scaled_dot_product_flash_attention_for_cpu",
    "native_batch_norm",
    "native_layer_norm",
}


class Caller:
    """What the script's call had switched on, which PyTorch hides from __torch_dispatch__."""

    autocast = False


def _key_of(argument: Any) -> Any:
    """A result's meta depends on the type of a float, but not on its value."""
    kind = type(argument)
    if kind is Placed.concrete:
        return argument.meta
    if kind is list:
        return tuple([item if type(item) in (int, float) else _key_of(item) for item in argument])
    if kind is float:
        return float
    if kind is bool:
        return str(argument)
    if kind in PLAIN:
        return argument
    return meta_of(argument) if isinstance(argument, torch.Tensor) else argument


def _example(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.meta if isinstance(tensor, Placed) else meta_of(tensor)).example()


def _signature(arguments: Sequence[Any]) -> list[tuple[str, str]]:
    return [(a.name, str(a.type)) for a in arguments if not a.is_out]


def _look_up(table: dict[str, Any], func: Any) -> Any:
    name = func.overloadpacket.__name__
    if func.namespace != "aten":
        name = f"{func.namespace}::{name}"
    has_out = any(argument.is_out for argument in func._schema.arguments)
    return None if has_out else table.get(f"{name}.{func._overloadname}") or table.get(name)


def _pure_twin(func: Any) -> Any:
    """Returns the op that gives what this one writes to its first argument, or to `out`."""
    name = func.overloadpacket.__name__
    if name.startswith("__i"):
        name = f"__{name[3:]}"
    elif not name.endswith("__"):
        name = name.removesuffix("_")
    packet = getattr(getattr(torch.ops, func.namespace), name, None)
    wanted = [kind for _, kind in _signature(func._schema.arguments)]
    for overload in packet.overloads() if packet else ():
        schema = getattr(packet, overload)._schema
        if not schema.is_mutable and [kind for _, kind in _signature(schema.arguments)] == wanted:
            return getattr(packet, overload)
    return None


class Op:
    def __init__(self, func: Any) -> None:
        self.func = func
        schema = func._schema
        self.names = [a.name for a in schema.arguments]
        self.defaults = [
            a.default_value if a.has_default_value() else None for a in schema.arguments
        ]
        self.positional = sum(not a.kwarg_only for a in schema.arguments)
        self.written = [
            i for i, a in enumerate(schema.arguments) if a.alias_info and a.alias_info.is_write
        ]
        self.outs = [i for i, a in enumerate(schema.arguments) if a.is_out]
        self.changes_view = torch.Tag.inplace_view in func.tags
        self.twin = _pure_twin(func) if self.written else None
        self.step = _look_up(STEPS, func)
        self.composition = _look_up(COMPOSITIONS, func)
        self.rule = _look_up(RULES, func)
        self.is_product = self.rule in PRODUCTS
        self.is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE)
        self.is_decomposing = False
        self._results: dict[Any, Any] = {}

    def complete(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Returns all the arguments in the order of the schema."""
        given = len(args)
        if not kwargs:
            return [*args, *self.defaults[given:]]
        rest = zip(self.names[given:], self.defaults[given:], strict=True)
        return [*args, *(kwargs.get(name, default) for name, default in rest)]

    def apply(self, func: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        named = zip(self.names[self.positional :], arguments[self.positional :], strict=True)
        return func(*arguments[: self.positional], **dict(named))

    def metas(self, arguments: Sequence[Any]) -> Any:
        """PyTorch works out the results' metas, and so refuses wrong arguments in its own words."""
        key = tuple(map(_key_of, arguments))
        found = self._results.get(key)
        if found is None:
            examples = tree_map_only(torch.Tensor, _example, list(arguments))
            if "device" in self.names:
                examples[self.names.index("device")] = torch.device("meta")
            found = tree_map_only(torch.Tensor, meta_of, self.apply(self.func, examples))
            for meta in tree_leaves(found):
                meta.check()
            if len(self._results) > MAX_CACHED // 100:
                self._results.clear()
            self._results[key] = found
        return found

    def run(self, arguments: list[Any]) -> Any:
        if self.written and not self.changes_view and self._writes_to_host(arguments):
            return self._run_on_host(arguments)
        if self.composition:
            result = self.composition(*arguments)
            if result is not NotImplemented:
                return result
        if self.step:
            return self._view(arguments)
        if self.rule:
            return self._compute(arguments)
        if self.twin:
            return self._write(arguments)
        return self._decompose(arguments)

    def _view(self, arguments: list[Any]) -> Placed:
        x = arguments[0]
        try:
            meta = self.metas(arguments)
        except (RuntimeError, ValueError):
            if self.func is not aten.view.default:
                raise
            # The strides that PyTorch predicts for a result are not always those of its CPU kernel.
            return view(x, RESHAPE, op_of(aten.reshape.default).metas(arguments))
        return view(x, self.step(x, meta, *arguments[1:]), meta)

    def _value(self, arguments: list[Any], meta: Meta) -> Value:
        if self.is_product and meta.dtype in HALVES:
            session.adopt_precision(meta.dtype)
        return compute(self.rule, meta, arguments)

    def _compute(self, arguments: list[Any]) -> Any:
        metas = self.metas(arguments)
        first = metas if type(metas) is Meta else metas[0]
        if first.count > 0 and _has_empty(arguments):
            return self._compute_from_nothing(arguments)
        value = self._value(arguments, first)
        if first is metas:
            return tensor_of(value)
        return tuple(tensor_of(part(value, i, meta)) for i, meta in enumerate(metas))

    def _compute_from_nothing(self, arguments: list[Any]) -> Any:
        """The library has no empty tensors, but a sum over one needs no data."""
        if not all(a.meta.count == 0 for a in tree_leaves(arguments) if isinstance(a, Placed)):
            raise UnsupportedError("it cannot mix empty tensors with others")
        results = self.apply(self.func, tree_map_only(Placed, read, arguments))
        empties = [a for a in tree_leaves(arguments) if isinstance(a, Placed)]

        def tied(host: torch.Tensor) -> Placed:
            return tensor_of(
                compute(lambda _, x, __: x, dense(host.shape, host.dtype), (host, empties))
            )

        return tree_map_only(torch.Tensor, tied, results)

    def _writes_to_host(self, arguments: list[Any]) -> bool:
        target = arguments[self.written[0]]
        return not isinstance(target, Placed) and not isinstance(tree_leaves(target)[0], Placed)

    def _run_on_host(self, arguments: list[Any]) -> Any:
        tensors = [a for a in tree_leaves(arguments) if isinstance(a, Placed)]
        if torch.is_grad_enabled() and any(tensor.place.tracks() for tensor in tensors):
            raise UnsupportedError("it writes a result that needs a gradient into a CPU tensor")
        return self.apply(self.func, tree_map_only(Placed, read, arguments))

    def _write(self, arguments: list[Any]) -> Any:
        twin = op_of(self.twin)
        if self.outs:
            results = twin.run([a for i, a in enumerate(arguments) if i not in self.outs])
            targets = [arguments[i] for i in self.outs]
            for target, result in zip(targets, tree_leaves(results), strict=True):
                _write_result(target, result)
            return targets[0] if len(targets) == 1 else tuple(targets)
        target = arguments[0]
        if self.changes_view:
            _change_view(target, twin.run(arguments))
        elif twin.rule and not twin.composition and twin.metas(arguments) is target.meta:
            write(target, twin._value(arguments, target.meta))
        elif type(target) is list:
            for one, result in zip(target, twin.run(arguments), strict=True):
                _write_result(one, result)
            return None
        else:
            _write_result(target, twin.run(arguments))
        return target

    def _decompose(self, arguments: list[Any]) -> Any:
        func = self.func
        if func.overloadpacket.__name__.startswith("_foreach_"):
            return _for_each(self, arguments)
        if self.is_composite:
            return self._run_composite(arguments)
        decomposition = _decompositions().get(func) or getattr(func, "impl_aten", None)
        is_unfaithful = func.overloadpacket.__name__ in UNFAITHFUL
        if decomposition is None or is_unfaithful or self.is_decomposing:
            raise UnsupportedError("Yoke has no way to compute it")
        self.is_decomposing = True
        try:
            result = self.apply(decomposition, arguments)
        finally:
            self.is_decomposing = False
        if result is NotImplemented:
            raise UnsupportedError("Yoke has no way to compute it with these arguments")
        return result

    def _run_composite(self, arguments: list[Any]) -> Any:
        """Runs PyTorch's C++ code, which calls other ops."""
        func = self.func
        with contextlib.ExitStack() as restore:
            # Autocast treats such an op as its parts, unless it has a rule for the whole.
            if Caller.autocast and not func.has_kernel_for_dispatch_key(DispatchKey.AutocastCPU):
                restore.enter_context(_autocast_again())
            if func not in NEVER_READ_MEMORY:
                for tensor in (a for a in arguments if isinstance(a, Placed)):
                    storage = tensor.untyped_storage()._cdata
                    torch._C._set_storage_data_ptr_access_error_msg(
                        storage, f"{func} {READS_MEMORY}"
                    )
                    restore.callback(torch._C._clear_storage_data_ptr_access_error_msg, storage)
            return self.apply(functools.partial(func._op_dk, COMPOSITE), arguments)


def _has_empty(arguments: list[Any]) -> bool:
    for argument in arguments:
        kind = type(argument)
        if kind is Placed.concrete:
            if argument.meta.count == 0:
                return True
        elif kind not in PLAIN and isinstance(argument, torch.Tensor) and argument.numel() == 0:
            return True
    return False


def _autocast_again() -> Any:
    included = torch._C._dispatch_tls_local_include_set()
    excluded = torch._C._dispatch_tls_local_exclude_set().remove(DispatchKey.AutocastCPU)
    return torch._C._ForceDispatchKeyGuard(included, excluded)


def _decompositions() -> Any:
    from torch._decomp import decomposition_table

    return decomposition_table


def _write_result(target: Placed, result: torch.Tensor) -> None:
    if target.shape != result.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the shape {list(result.shape)}"
        )
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to {target.dtype}")
    if result is not target:
        copy_into(target, result)


def _change_view(tensor: Placed, changed: Placed) -> None:
    """Does what unsqueeze_ and its like do."""
    if tensor.place.cell.stored or tensor.place.variable:
        raise UnsupportedError("it changes the shape of a parameter or a buffer in place")
    earlier = torch._C._meta_in_tls_dispatch_include()
    with torch._C._DisableTorchDispatch():
        torch._C._set_meta_in_tls_dispatch_include(True)
        try:
            aten.as_strided_(tensor, changed.meta.size, changed.meta.strides)
        finally:
            torch._C._set_meta_in_tls_dispatch_include(earlier)
    tensor.meta, tensor.place = changed.meta, changed.place


def _for_each(op: Op, arguments: list[Any]) -> list[torch.Tensor]:
    name = op.func.overloadpacket.__name__.removeprefix("_foreach_")
    results = []
    for index in range(len(arguments[0])):
        own = [a[index] if type(a) is list else a for a in arguments]
        own[0] = on_devices(own[0]) if isinstance(own[0], torch.Tensor) else own[0]
        if name in ("addcdiv", "addcmul"):
            results.append(getattr(torch, name)(*own[:3], value=own[3]))
        elif name in ("maximum", "minimum") and not isinstance(own[1], torch.Tensor):
            results.append(own[0].clamp(**{"min" if name == "maximum" else "max": own[1]}))
        elif name == "norm":
            results.append(torch.linalg.vector_norm(own[0], own[1]))
        elif name in ("copy", "zero"):
            results.append(own[1] if name == "copy" else torch.zeros_like(own[0]))
        else:
            results.append(op.apply(getattr(torch, name), own))
    return results


_ops: dict[Any, Op] = {}


def op_of(func: Any) -> Op:
    found = _ops.get(func)
    if found is None:
        found = _ops[func] = Op(func)
    return found


def dispatch(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    op = op_of(func)
    try:
        return op.run(op.complete(args, kwargs))
    except Error as error:
        error.locate(str(func))
        raise
