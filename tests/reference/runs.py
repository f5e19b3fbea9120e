"""Records a few SGD steps of a PyTorch program in tests/data/runs, for tests/support/runs.c.

A file has the `losses`, any data that the program named, and for each tensor `end/NAME`: the
error that a match allows, then a sketch of its final value. Weights start as Yoke starts them,
or else from `noise` by the rule in `start/NAME`. A program that is also run in f16 has the errors
that a match allows there in `f16/losses` and `f16/NAME`.
"""

from collections.abc import Callable
from itertools import count
from math import log2, prod
from pathlib import Path
from typing import Any

import torch
from make_references import (
    CLOSER,
    LOSS_TOLERANCE,
    MIN_MARGIN,
    MOVEMENT_TOLERANCE,
    ROUNDING,
    noise,
    sketch,
)
from safetensors.torch import save_file
from streams import Streams, initial_uniform
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

FOLDER = Path(__file__).resolve().parent.parent / "data" / "runs"
SKETCH_SIZE = 31
MAX_SEEDS = 500
# A run in f16 may be this many times as far from f64 as the worst of so many under autocast.
F16_MULTIPLE = 3
F16_RUNS = 8
F16_LOSS_SCALE = 1024


class Run(TorchFunctionMode):
    """One execution of a program. It notes how near that came to a kink or a tie."""

    def __init__(self, seed: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.keys = count(1000 * seed)
        self.dtype = dtype
        self.streams = Streams()
        self.entries: dict[str, Tensor] = {}
        self.losses: list[float] = []
        self.distances: list[Tensor] = []  # for each layer with kinks or ties
        self.model = nn.Module()
        self.start: dict[str, Tensor] = {}

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (functional.relu, functional.leaky_relu):
            self.note_distances(args[0])
        elif func is functional.l1_loss:
            self.note_distances(args[0] - args[1])
        elif func is functional.max_pool2d:
            planes = args[0].flatten(0, 1)[:, None]
            size = args[1]  # 3 in a ResNet, and 2 in cnn
            windows = functional.unfold(planes, size, padding=(size - 1) // 2, stride=2)
            best, second = windows.topk(2, dim=1).values.unbind(1)
            self.note_distances((best - second).where(best > 0, torch.nan))
        return func(*args, **(kwargs or {}))

    def note_distances(self, distances: Tensor) -> None:
        """NaN marks those that do not matter."""
        if distances.requires_grad:
            self.distances.append(distances.detach().double().clone())

    def noise(self, *shape: int) -> Tensor:
        return noise(next(self.keys), prod(shape)).reshape(shape)

    def labels(self, classes: int, *shape: int) -> Tensor:
        return ((self.noise(*shape) + 1) / 2 * classes).long()

    def data(self, name: str, values: Tensor) -> Tensor:
        """Stores values for the test to read, floats rounded to bf16."""
        if not values.is_floating_point():
            self.entries[name] = values.to(torch.int16)
            return values
        self.entries[name] = values.bfloat16()
        return self.entries[name].to(self.dtype)

    def adopt(self, model: nn.Module) -> None:
        self.model = model.to(self.dtype)
        self.start = {name: value.clone() for name, value in self.state().items()}

    def start_as_yoke(self, layers: dict[str, nn.Module]) -> Any:
        """Gives a model that has each layer under its dotted name."""
        model = nn.Module()
        for name, layer in layers.items():
            parent = model
            for scope in name.split(".")[:-1]:
                if not hasattr(parent, scope):
                    parent.add_module(scope, nn.Module())
                parent = parent.get_submodule(scope)
            parent.add_module(name.split(".")[-1], layer)
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                spread = layer.weight[0].numel() ** -0.5
                for key, value in layer.named_parameters(name):
                    value.data = initial_uniform(key, value.shape, spread)
        self.adopt(model)
        return model

    def start_from_noise(
        self, model: nn.Module, center_of: Callable[[str], float]
    ) -> None:
        self.model = model
        for name, value in self.state().items():
            key = next(self.keys)
            if not value.is_floating_point():
                center, spread = 3.0, 0.0
            elif value.dim() > 1:
                center, spread = 0.0, 2.0 ** -round(log2(value[0].numel()) / 2)
            else:
                center, spread = center_of(name), 0.125
            value.copy_(center + spread * noise(key, value.numel()).view(value.shape))
            self.entries[f"start/{name}"] = torch.tensor(
                [key, center, spread, *value.shape]
            )
        self.adopt(model)

    def state(self) -> dict[str, Tensor]:
        """A tied tensor is here once."""
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        return {name: value.detach() for name, value in named}

    def sgd(self, rate: float, momentum: float = 0) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.model.parameters(), rate, momentum)

    def minimize(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        self.losses.append(loss.item())
        self.streams.end_step()


class AutocastRun(Run):
    """An execution under f16 autocast. Each `trial` moves the starting weights by less than f16
    resolves, so that other roundings happen and other ReLUs flip."""

    def __init__(self, seed: int, trial: int) -> None:
        super().__init__(seed, torch.float32)
        self.trial = trial

    def adopt(self, model: nn.Module) -> None:
        for value in model.parameters():
            nudge = noise(self.trial, value.numel()).view(value.shape)
            value.data *= 1 + 2**-14 * nudge
        super().adopt(model)

    def minimize(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        scaler = torch.amp.GradScaler("cpu", F16_LOSS_SCALE)
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=False):
            torch.autograd.backward(scaler.scale(loss))
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == F16_LOSS_SCALE, "a gradient overflowed"
        self.losses.append(loss.item())
        self.streams.end_step()


def execute(program: Callable[[Run], None], seed: int, dtype: torch.dtype) -> Run:
    run = Run(seed, dtype)
    with run:
        program(run)
    return run


def nearest(distances: Tensor) -> float:
    return float(distances.nan_to_num(torch.inf).abs().min())


def stays_clear(double: Run, single: Run) -> bool:
    """Rounding grows with the depth, so each layer's margin is held against its own f32 error."""
    return all(
        nearest(exact) >= CLOSER * (near - exact).square().nanmean().sqrt().item()
        for exact, near in zip(double.distances, single.distances, strict=True)
    )


def find_clear_runs(program: Callable[[Run], None]) -> tuple[int, Run, Run]:
    """The first seed at which rounding cannot flip a kink or a tie, and its f64 and f32 runs."""
    for seed in range(1, MAX_SEEDS):
        double = execute(program, seed, torch.float64)
        if all(nearest(layer) >= MIN_MARGIN for layer in double.distances):
            single = execute(program, seed, torch.float32)
            if stays_clear(double, single):
                return seed, double, single
    raise AssertionError("the program has too many kinks to stay clear of")


def changes(run: Run) -> dict[str, Tensor]:
    return {key: end.double() - run.start[key] for key, end in run.state().items()}


def autocast_errors(
    program: Callable[[Run], None], seed: int, double: Run
) -> dict[str, float]:
    """The worst distance from f64 of each tensor's change, and the worst relative error of a loss."""
    exact = changes(double)
    worst = dict.fromkeys([*exact, "losses"], 0.0)
    for trial in range(F16_RUNS):
        run = AutocastRun(seed, trial)
        # The cache would keep the first step's casts of the weights.
        with torch.autocast("cpu", torch.float16, cache_enabled=False):
            program(run)
        for key, change in changes(run).items():
            worst[key] = max(worst[key], change.dist(exact[key]).item())
        for near, loss in zip(run.losses, double.losses, strict=True):
            worst["losses"] = max(worst["losses"], abs(near / loss - 1))
    return worst


def record(name: str, program: Callable[[Run], None], f16: bool = False) -> None:
    """Also checks that f32 follows f64."""
    torch.set_num_threads(1)
    seed, double, single = find_clear_runs(program)
    for near, exact in zip(single.losses, double.losses, strict=True):
        assert CLOSER * abs(near / exact - 1) <= LOSS_TOLERANCE, (near, exact)
    entries = {**double.entries, "losses": torch.tensor(double.losses)}
    rounded = single.state()
    for key, stored in double.state().items():
        value = stored.double()
        movement = value.dist(double.start[key].double())
        allowed = MOVEMENT_TOLERANCE * movement + ROUNDING * value.norm()
        error = rounded[key].double().dist(value)
        assert (
            error
            <= MOVEMENT_TOLERANCE * movement / CLOSER + ROUNDING * value.norm() / 2
        ), key
        entries[f"end/{key}"] = torch.cat(
            [allowed[None], sketch(value, SKETCH_SIZE)]
        ).float()
    if f16:
        for key, distance in autocast_errors(program, seed, double).items():
            entries[f"f16/{key}"] = torch.tensor([F16_MULTIPLE * distance])
    FOLDER.mkdir(exist_ok=True)
    save_file(entries, FOLDER / f"{name}.safetensors")
    losses = " ".join(f"{loss:.4f}" for loss in double.losses)
    print(f"{name}: seed {seed}, losses {losses}")
