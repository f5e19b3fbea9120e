"""Two models in a chain, which stay separate. The first starts from another model's weights.

usage: two_models.py STEPS

To give each model its own devices, call yoke.init(placement="pipeline") first. With "auto", Yoke
times both ways and keeps the faster.
"""

import sys

import torch
import yoke
from torch import nn

pretrained = nn.Sequential(nn.Linear(10, 20), nn.Tanh(), nn.Linear(20, 5))
first = yoke.prepare(nn.Sequential(nn.Linear(10, 20), nn.Tanh()))
first.load_state_dict(pretrained.state_dict(), strict=False)
second = yoke.prepare(nn.Linear(20, 1))
optimizer = yoke.prepare(torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.05))

for step in range(int(sys.argv[1])):
    x = torch.randn(6, 10)
    loss = nn.functional.mse_loss(second(first(x)), x.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step + 1}: loss {loss.item():.6f}")
