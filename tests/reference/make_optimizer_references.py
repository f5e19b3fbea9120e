"""Writes tests/data/optimizers.safetensors: PyTorch's f64 runs for tests/optim/test_optimizers.c.

Parameter i starts as noise(i + 1). Its gradient in step s is the sum of the rows of
noise(100 + 10 * s + i). Each case has the weights after every step, and the rates and the norms.
"""

from collections.abc import Callable
from math import inf
from pathlib import Path

import torch
from make_references import noise
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim import lr_scheduler as schedules

STEPS = 8
ROWS = 5
WIDTH = 6
NAMES = ["body.weight", "body.bias", "head.weight", "head.bias"]

Setup = tuple[Optimizer, schedules.LRScheduler, float]


def constant(optimizer: Optimizer) -> schedules.LRScheduler:
    return schedules.ConstantLR(optimizer, factor=1)


def after_warmup(
    optimizer: Optimizer, updates: int, then: schedules.LRScheduler
) -> schedules.LRScheduler:
    warmup = schedules.LinearLR(optimizer, 1 / updates, total_iters=updates - 1)
    return schedules.SequentialLR(optimizer, [warmup, then], [updates])


def nesterov(weights: list[Tensor]) -> Setup:
    optimizer = SGD(weights, lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.05)
    return optimizer, schedules.StepLR(optimizer, 3), inf


def clipped_sgd(weights: list[Tensor]) -> Setup:
    groups = [{"params": weights[:2]}, {"params": weights[2:], "momentum": 0}]
    optimizer = SGD(groups, lr=0.1, momentum=0.9)
    return optimizer, after_warmup(optimizer, 3, schedules.StepLR(optimizer, 2, 0.5)), 6


def adam(weights: list[Tensor]) -> Setup:
    groups = [
        {"params": weights[:2]},
        {"params": weights[2:], "betas": (0.5, 0.9), "eps": 0.1},
    ]
    optimizer = Adam(groups, lr=0.05, weight_decay=0.3)
    return optimizer, constant(optimizer), inf


def grouped_adamw(weights: list[Tensor]) -> Setup:
    groups = [
        {"params": [weights[0]]},
        {"params": [weights[1]], "weight_decay": 0},
        {"params": [weights[2]], "lr": 0.2},
        {"params": [weights[3]], "lr": 0.2, "weight_decay": 0},
    ]
    optimizer = AdamW(groups, lr=0.05, weight_decay=0.5, eps=0.1)
    cosine = schedules.CosineAnnealingLR(optimizer, 5)
    return optimizer, after_warmup(optimizer, 3, cosine), 1


def run(setup: Callable[[list[Tensor]], Setup]) -> dict[str, Tensor]:
    weights = [noise(i + 1, WIDTH).double().requires_grad_() for i in range(len(NAMES))]
    optimizer, schedule, clip = setup(weights)
    history, rates, norms = [], [], []
    for step in range(STEPS):
        for i, weight in enumerate(weights):
            rows = noise(100 + 10 * step + i, ROWS * WIDTH).double()
            weight.grad = rows.reshape(ROWS, WIDTH).sum(0)
        norms.append(torch.nn.utils.clip_grad_norm_(weights, clip))
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
        history.append(torch.stack(weights).detach())
    return {
        f"{setup.__name__}.weights": torch.stack(history).float(),
        f"{setup.__name__}.rates": torch.tensor(rates),
        f"{setup.__name__}.norms": torch.stack(norms).float(),
    }


def main() -> None:
    tensors: dict[str, Tensor] = {}
    for setup in (nesterov, clipped_sgd, adam, grouped_adamw):
        tensors |= run(setup)
    save_file(tensors, Path(__file__).parent.parent / "data" / "optimizers.safetensors")


if __name__ == "__main__":
    main()
