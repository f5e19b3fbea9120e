"""torch.optim's SGD, Adam and AdamW as the library's sharded optimizers.

Any other optimizer runs its own Python code, whose ops are recorded like a model's.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from . import _native as native
from ._errors import UnsupportedError
from ._metas import Meta
from ._nodes import Node, api, context, where
from ._optimizer_state import ADAM, ADAMW, SGD_KIND, State, cell_of
from ._places import Cell, Placed
from ._reading import read
from ._recording import compute
from ._session import session
from ._settling import Update, settle, stored_of
from ._values import Value


def _unscaled(_: Meta, gradient: Node, scale: Node) -> Node:
    return gradient * (1 / scale)


def _spoiled(_: Meta, gradient: Node, overflowed: Node) -> Node:
    return where(overflowed, math.nan, gradient)


class Sharded(torch.optim.Optimizer):  # type: ignore[misc,unused-ignore]
    """What the three optimizers share."""

    KIND: int
    SLOTS: tuple[str, ...]
    state: Any
    _on_devices: State | None = None

    # GradScaler then leaves it to step() to skip an overflow, and reads nothing before it.
    _step_supports_amp_scaling = True

    def _options(self, group: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _slots_used(self, group: dict[str, Any]) -> int:
        raise NotImplementedError

    def _state_on_devices(self) -> State:
        """load_state_dict, or the script, may have put a plain dictionary in its place."""
        if self._on_devices is None:
            self._on_devices = State(self.KIND, self.SLOTS)
        if self.state is not self._on_devices:
            self._on_devices.clear()
            self._on_devices.update(self.state)
            self.state = self._on_devices
        self._on_devices.write_back()
        return self._on_devices

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "state": dict(self.state)}

    def zero_grad(self, set_to_none: bool = True) -> None:
        session.ready()
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif parameter.grad is not None:
                    parameter.grad.detach_().zero_()

    def _cells_with_gradients(self, group: dict[str, Any]) -> dict[torch.Tensor, Cell]:
        cells = {}
        for parameter in group["params"]:
            variable = parameter.place.variable if isinstance(parameter, Placed) else None
            has_gradient = variable.gradient if variable else parameter.grad is not None
            if has_gradient and parameter.numel() > 0:
                cells[parameter] = cell_of(parameter)
        return cells

    def _gradients(self, cells: list[Cell]) -> list[Value]:
        gradients = []
        scale, overflowed = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        for cell in cells:
            assert cell.variable is not None and cell.variable.gradient is not None
            place = cell.variable.gradient
            if scale is not None:
                earlier = place.get()
                place.put(compute(_unscaled, earlier.meta, (earlier, scale)))
            gradients.append(place.get())
        if isinstance(overflowed, torch.Tensor):
            smallest = min(range(len(gradients)), key=lambda i: gradients[i].meta.count)
            chosen = gradients[smallest]
            gradients[smallest] = compute(_spoiled, chosen.meta, (chosen, overflowed))
        for gradient in gradients:
            if gradient.expiry:
                session.node_of(gradient)  # says why
        return gradients

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._opt_called = True  # for the schedulers' check of the order of calls
        session.ready()
        if hasattr(self, "found_inf"):
            session.skip_overflows()
        state = self._state_on_devices()
        groups = [(group, self._cells_with_gradients(group)) for group in self.param_groups]
        every = [cell for _, cells in groups for cell in cells.values()]
        for cell in every:
            cell.catch_up()
        if any(cell.value is not stored_of(cell).value for cell in every):
            settle()  # the library updates what the devices hold

        updates = []
        for group, cells in groups:
            if cells:
                options = native.options("optimizer_options", **self._options(group))
                context.check(api.optimizer_set_options(state.pointer, options))
                with torch.no_grad():
                    gradients = self._gradients([*cells.values()])
                updates.append(Update(state, options, [*cells.values()], gradients))

        def queue() -> None:
            for group, cells in groups:
                if cells:
                    state.note_update(cells, self._slots_used(group))
            session.updates += updates
            for cell in every:
                stored_of(cell).awaits_update = True
                assert cell.variable is not None and cell.variable.gradient is not None
                cell.variable.gradient.cell.is_consumed = True

        session.wait_for(queue)  # where Ctrl-C cannot stop it halfway
        return loss

    step._wrapped_by_lr_sched = True  # type: ignore[attr-defined]


def _common_options(group: dict[str, Any]) -> dict[str, Any]:
    if group.get("differentiable"):
        raise UnsupportedError("Yoke's optimizers cannot take differentiable=True")
    return {
        "learning_rate": native.number(group["lr"]),
        "weight_decay": native.number(group["weight_decay"]),
        "maximize": group["maximize"],
    }


class SGD(Sharded, torch.optim.SGD):  # type: ignore[misc,unused-ignore]
    KIND = SGD_KIND
    SLOTS = ("momentum_buffer",)

    def _options(self, group: dict[str, Any]) -> dict[str, Any]:
        return {
            **_common_options(group),
            "kind": SGD_KIND,
            "momentum": float(group["momentum"]),
            "dampening": 0.0 if group["nesterov"] else float(group["dampening"]),
            "nesterov": group["nesterov"] and group["momentum"] != 0,
        }

    def _slots_used(self, group: dict[str, Any]) -> int:
        return int(group["momentum"] != 0)


class Adam(Sharded, torch.optim.Adam):  # type: ignore[misc,unused-ignore]
    KIND = ADAM
    SLOTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def _options(self, group: dict[str, Any]) -> dict[str, Any]:
        return {
            **_common_options(group),
            "kind": ADAMW if group["decoupled_weight_decay"] else ADAM,
            "beta1": native.number(group["betas"][0]),
            "beta2": native.number(group["betas"][1]),
            "epsilon": native.number(group["eps"]),
            "amsgrad": group["amsgrad"],
        }

    def _slots_used(self, group: dict[str, Any]) -> int:
        return 3 if group["amsgrad"] else 2


class AdamW(Adam, torch.optim.AdamW):  # type: ignore[misc,unused-ignore]
    pass


_SHARDED = {torch.optim.SGD: SGD, torch.optim.Adam: Adam, torch.optim.AdamW: AdamW}


def _copy_state_to_host(_: Any, state: dict[str, Any]) -> dict[str, Any]:
    copied: dict[str, Any] = tree_map_only(Placed, read, state)
    return copied


def check(optimizer: torch.optim.Optimizer, precision: torch.dtype) -> None:
    kind = type(optimizer)
    if isinstance(optimizer, torch.optim.SparseAdam):
        raise UnsupportedError("SparseAdam needs sparse gradients, and Yoke's are dense; use Adam")
    if any(group.get("differentiable") for group in optimizer.param_groups):
        raise UnsupportedError(f"Yoke cannot run {kind.__name__} with differentiable=True")
    if precision == torch.float16 and kind not in _SHARDED and not isinstance(optimizer, Sharded):
        raise UnsupportedError(
            f"{kind.__name__} would not skip the updates that overflow in f16; leave out "
            "yoke.init's precision, and use autocast with a GradScaler"
        )


def prepare(optimizer: torch.optim.Optimizer) -> None:
    sharded = _SHARDED.get(type(optimizer))
    if sharded:
        optimizer.__class__ = sharded
        vars(optimizer).pop("step", None)  # a scheduler's wrapper around PyTorch's own step
        optimizer._patch_step_function()
    elif not isinstance(optimizer, Sharded):
        for group in optimizer.param_groups:
            group.update({"fused": None} if group.get("fused") else {})
        optimizer.register_state_dict_post_hook(_copy_state_to_host)
