"""The loss and the update inside the model's own code, with proof that they cover the whole batch.

usage: loss_inside.py STEPS
"""

import sys

import torch
import yoke
from torch import nn


class Line(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(1))
        self.optimizer = torch.optim.SGD(self.parameters(), lr=0.5)

    def fit(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = (self.slope * x - y).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss


model = Line()
model, _ = yoke.prepare(model, model.optimizer)

x = torch.linspace(0, 1, 64)
y = 3 * x
for step in range(int(sys.argv[1])):
    loss = model.fit(x, y)
    if step == 0:
        # The samples of any one device would give another gradient.
        torch.testing.assert_close(model.slope.grad.item(), -2 * (x * y).mean().item())
    print(f"step {step + 1}: loss {loss.item():.6f}")
