"""A backbone, then a separate classifier with any number of classes: 200, or 2,000,000.

usage: large_classifier.py CLASSES STEPS
"""

import sys

import torch
import torchvision
import yoke
from torch import nn

classes, steps = map(int, sys.argv[1:])
backbone = torchvision.models.resnet18()
backbone.fc = nn.Identity()
classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(512, classes))
optimizer = torch.optim.SGD([*backbone.parameters(), *classifier.parameters()], lr=0.05)
backbone, classifier, optimizer = yoke.prepare(backbone, classifier, optimizer)

pictures = torch.randn(64, 3, 32, 32)
labels = torch.linspace(0, classes - 1, 64).long()
for step in range(steps):
    features = 16 * nn.functional.normalize(backbone(pictures))
    loss = nn.functional.cross_entropy(classifier(features), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step + 1}: loss {loss.item():.6f}")

for device in yoke.usage():
    print(f"{device['id']}: {device['samples']} samples, peak {device['peak_bytes'] >> 20} MiB")
