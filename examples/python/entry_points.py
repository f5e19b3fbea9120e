"""Several entry points, nested models and intermediate results. Every device works on each of them.

usage: entry_points.py STEPS
"""

import sys

import torch
import yoke
from torch import nn


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(12, 32), nn.Tanh())
        self.cell = nn.GRUCell(32, 32)
        self.head = nn.Linear(32, 4)

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        return self.encoder(x)

    def refine(self, code: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        return self.cell(code, state)

    def predict(self, x: torch.Tensor, refines: bool) -> tuple[torch.Tensor, torch.Tensor]:
        state = code = self.encode(x)
        for _ in range(3 if refines else 0):
            state = self.refine(code, state)
        return self.head(state), code


model = Refiner()
model, optimizer = yoke.prepare(model, torch.optim.SGD(model.parameters(), lr=0.2))

for step in range(int(sys.argv[1])):
    x = torch.randn(64, 12)
    logits, code = model.predict(x, refines=step % 2 == 0)
    loss = nn.functional.cross_entropy(logits, x[:, :4].argmax(1)) + 0.01 * code.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step + 1}: loss {loss.item():.6f}")

with torch.no_grad():
    code = model.encode(torch.randn(64, 12))
    print("after encode:", [device["samples"] for device in yoke.usage()])
    state = model.refine(code, code)
    print("after refine:", [device["samples"] for device in yoke.usage()])
