"""An encoder, a decoder, a classifier and a critic, with functions beside `forward` and seven losses.

usage: autoencoder.py STEPS
"""

import sys

import torch
import yoke
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 4, 2, 1, bias=False),
            nn.BatchNorm2d(8),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(8 * 6 * 6, 16),
        )
        self.decoder = nn.Sequential(
            nn.Linear(16, 8 * 6 * 6),
            nn.SiLU(),
            nn.Unflatten(1, (8, 6, 6)),
            nn.ConvTranspose2d(8, 1, 4, 2, 1),
        )

    def encode(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.encoder(pictures)

    def decode(self, code: torch.Tensor) -> torch.Tensor:
        return self.decoder(code).sigmoid()

    def perturb(self, code: torch.Tensor) -> torch.Tensor:
        return code + 0.1 * torch.randn_like(code)


model, classifier, critic = Autoencoder(), nn.Linear(16, 10), nn.Linear(16, 1)
parameters = [*model.parameters(), *classifier.parameters(), *critic.parameters()]
optimizer = torch.optim.SGD(parameters, lr=0.05, momentum=0.9)
model, classifier, critic, optimizer = yoke.prepare(model, classifier, critic, optimizer)

pictures, labels = torch.rand(64, 1, 12, 12), torch.randint(10, (64,))
for step in range(int(sys.argv[1])):
    code = model.encode(pictures)
    variation = model.decode(model.perturb(code))
    second_code = model.encode(variation)
    losses = [
        l1_loss(model.decode(code), pictures),
        l1_loss(variation, pictures),
        l1_loss(second_code, code.detach()),
        cross_entropy(classifier(code), labels),
        cross_entropy(classifier(second_code), labels),
    ]
    if step % 2 == 0:  # in the other steps, the critic's weights and momentum stay as they are
        reversed_code = 2 * code.detach() - code  # the encoder gets the opposite gradient
        losses.append(binary_cross_entropy_with_logits(critic(reversed_code), torch.zeros(64, 1)))
        losses.append(
            binary_cross_entropy_with_logits(critic(torch.randn(64, 16)), torch.ones(64, 1))
        )
    loss = torch.stack(losses).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step + 1}: loss {loss.item():.6f}")
