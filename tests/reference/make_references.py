"""Writes PyTorch's results for five SGD steps of each model into tests/data.

Run it with PyTorch, NumPy and safetensors installed; the tests need only its output.
Weights and inputs come from `noise`, and a trained tensor is stored as a `sketch` of its
change, so the files stay small. tests/support/references.c has the same two functions.
"""

from dataclasses import dataclass
from itertools import count
from math import log2, prod
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

LOSS_TOLERANCE = 1e-4
LOGITS_TOLERANCE = 1e-4
MOVEMENT_TOLERANCE = 1e-3
ROUNDING = 2 * torch.finfo(torch.float32).eps
# PyTorch's f32 and f64 must agree this many times closer than the tolerances.
CLOSER = 5
# A ReLU or a pooling window that is this near a tie could fall either way in f32.
MIN_MARGIN = 5e-6
SKETCH_SIZE = 1021
SKETCH_KEY = 0x5EED


@dataclass(frozen=True)
class Case:
    name: str
    sample_shape: tuple[int, ...]
    classes: int
    hidden: int  # 0 for cnn
    batches: tuple[int, ...]
    learning_rate: float
    momentum: float = 0.9
    weight_decay: float = 0.01


CASES = (
    Case("mlp", (20,), 7, 24, (13, 13, 7, 3, 1), 0.1, momentum=0, weight_decay=0),
    Case("cnn", (3, 10, 10), 7, 0, (13, 13, 7, 3, 1), 0.01),
    # fc1.weight has 1.5 MiB.
    Case("large_mlp", (1, 28, 28), 10, 500, (13, 13, 7, 3, 1), 0.02),
    # conv1 gives 49 KiB a sample, so the first batch exceeds 1 MiB on each of two devices.
    Case("large_cnn", (1, 28, 28), 10, 0, (45, 3, 23, 3, 3), 0.002),
)


def noise(key: int, size: int) -> Tensor:
    """Multiples of 2^-23 in [-1, 1), from an integer hash of the key and the position."""
    bits = np.arange(size, dtype=np.uint32) + np.uint32(key * 0x9E3779B9 % 2**32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return torch.from_numpy((bits >> 8).astype(np.float32) * np.float32(2**-23) - 1)


def sketch(values: Tensor, length: int = SKETCH_SIZE) -> Tensor:
    """Sums with random signs, which keep L2 distances: exactly for a small tensor."""
    size = values.numel()
    signed = values.flatten() * torch.where(noise(SKETCH_KEY, size) < 0, -1, 1)
    sums = torch.zeros(min(size, length), dtype=values.dtype)
    return sums.index_add(0, torch.arange(size) % length, signed)


class Model(nn.Module):
    """Remembers how near its training came to a tie."""

    margin = float("inf")

    def note_distances(self, distances: Tensor) -> None:
        if self.training:
            self.margin = min(self.margin, distances.abs().min().item())


class Mlp(Model):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.fc1 = nn.Linear(prod(case.sample_shape), case.hidden)
        self.fc2 = nn.Linear(case.hidden, case.classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.fc1(x.flatten(1))
        self.note_distances(x)
        logits: Tensor = self.fc2(x.relu())
        return logits


class Cnn(Model):
    def __init__(self, case: Case) -> None:
        super().__init__()
        channels, height, width = case.sample_shape
        self.conv1 = nn.Conv2d(channels, 16, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(32)
        self.fc = nn.Linear(32 * (height // 4) * (width // 4), case.classes)

    def relu_and_pool(self, x: Tensor) -> Tensor:
        windows = x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(-2)
        best, second = windows.topk(2).values.unbind(-1)
        self.note_distances(best)
        self.note_distances((best - second)[best > 0])
        return functional.max_pool2d(x.relu(), 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.relu_and_pool(self.bn1(self.conv1(x)))
        x = self.relu_and_pool(self.bn2(self.conv2(x)))
        logits: Tensor = self.fc(x.flatten(1))
        return logits


def make_model(case: Case) -> Model:
    return Mlp(case) if case.hidden else Cnn(case)


def starting_rule(name: str, value: Tensor, key: int) -> Tensor:
    """The key, center and spread of a tensor's first value."""
    if not value.is_floating_point():
        return torch.tensor([key, 3.0, 0.0])
    if value.dim() > 1:
        return torch.tensor([key, 0.0, 2.0 ** -round(log2(value[0].numel()) / 2)])
    is_scale = name.startswith("bn") and name.endswith(("weight", "running_var"))
    return torch.tensor([key, float(is_scale), 0.125])


class Problem:
    """The starting point and the data of one case."""

    def __init__(self, case: Case, seed: int) -> None:
        self.case = case
        self.inputs_key = 100 * seed
        samples = sum(case.batches)
        self.inputs = noise(self.inputs_key, samples * prod(case.sample_shape))
        self.inputs = self.inputs.reshape(samples, *case.sample_shape)
        self.labels = (
            (noise(self.inputs_key + 1, samples) + 1) / 2 * case.classes
        ).long()
        self.labels[[2, 14, 15]] = -100
        self.rules: dict[str, Tensor] = {}
        self.start: dict[str, Tensor] = {}
        state = make_model(case).state_dict()
        for key, (name, value) in enumerate(state.items(), self.inputs_key + 2):
            self.rules[name] = starting_rule(name, value, key)
            _, center, spread = self.rules[name]
            drawn = center + spread * noise(key, value.numel())
            self.start[name] = drawn.reshape(value.shape).to(value.dtype)


@dataclass
class Outcome:
    losses: Tensor
    state: dict[str, Tensor]
    logits: Tensor  # of the first batch, in evaluation mode
    margin: float


def train(problem: Problem, dtype: torch.dtype) -> Outcome:
    case = problem.case
    model = make_model(case).to(dtype)
    model.load_state_dict(problem.start)
    optimizer = torch.optim.SGD(
        model.parameters(),
        case.learning_rate,
        case.momentum,
        weight_decay=case.weight_decay,
    )
    batches = torch.split(problem.inputs.to(dtype), list(case.batches))
    losses = []
    for inputs, labels in zip(
        batches, torch.split(problem.labels, list(case.batches)), strict=True
    ):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    logits = model.eval()(batches[0]).detach().double()
    state = {name: value.double() for name, value in model.state_dict().items()}
    return Outcome(
        torch.tensor(losses, dtype=torch.float64), state, logits, model.margin
    )


def assert_well_conditioned(problem: Problem, single: Outcome, double: Outcome) -> None:
    assert torch.allclose(
        single.losses, double.losses, rtol=LOSS_TOLERANCE / CLOSER, atol=0
    )
    assert (
        CLOSER * single.logits.dist(double.logits)
        <= LOGITS_TOLERANCE * double.logits.norm()
    )
    for name, value in double.state.items():
        allowed = MOVEMENT_TOLERANCE * value.dist(problem.start[name].double())
        assert (
            CLOSER * single.state[name].dist(value) <= allowed + ROUNDING * value.norm()
        ), name


def contents(problem: Problem, outcome: Outcome) -> dict[str, Tensor]:
    case = problem.case
    tensors = {
        "sample_shape": torch.tensor(case.sample_shape),
        "sizes": torch.tensor([case.classes, case.hidden]),
        "batches": torch.tensor(case.batches),
        "sgd": torch.tensor([case.learning_rate, case.momentum, case.weight_decay]),
        "inputs_key": torch.tensor(problem.inputs_key),
        "labels": problem.labels,
        "losses": outcome.losses.float(),
        "logits": outcome.logits.float(),
    }
    for name, start in problem.start.items():
        tensors[f"shape/{name}"] = torch.tensor(start.shape, dtype=torch.int64)
        tensors[f"start/{name}"] = problem.rules[name]
        tensors[f"change/{name}"] = sketch(outcome.state[name] - start).float()
    return tensors


def write_case(case: Case, folder: Path) -> None:
    """Takes the first seed whose run stays clear of ties."""
    for seed in count(1):
        problem = Problem(case, seed)
        double = train(problem, torch.float64)
        if double.margin >= MIN_MARGIN:
            break
    assert_well_conditioned(problem, train(problem, torch.float32), double)
    save_file(contents(problem, double), folder / f"{case.name}.safetensors")
    print(
        f"{case.name}: seed {seed}, margin {double.margin:.1e}, losses {double.losses.numpy()}"
    )


def main() -> None:
    torch.set_num_threads(1)
    for case in CASES:
        write_case(case, Path(__file__).resolve().parent.parent / "data")


if __name__ == "__main__":
    main()
