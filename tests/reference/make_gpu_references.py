"""Records whole models at sizes that reach the GPUs' fast paths, for tests/support/gpu_runs.c.

Rounding to f16 flips the ReLUs that are near their kink, and each flip changes a gradient by a
whole term. The pictures and the biases are chosen so that those errors stay a small part of a step.
"""

import sys
from collections.abc import Callable
from functools import partial
from math import prod

import torchvision
from make_network_references import next_token_loss
from make_references import noise
from runs import Run, record
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.resnet import Bottleneck
from transformers import GPT2Config, GPT2LMHeadModel

BATCH = 6
CLASSES = 7
PICTURE_KEY = 1


class Cnn(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(32)
        self.fc = nn.Linear(32 * (side // 4) ** 2, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(x))), 2)
        x = functional.max_pool2d(functional.relu(self.bn2(self.conv2(x))), 2)
        logits: Tensor = self.fc(x.flatten(1))
        return logits


class Bottlenecks(nn.Module):
    """Two of ResNet-50's blocks on a small stem. The first has a stride and a downsample branch."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        downsample = nn.Sequential(
            nn.Conv2d(16, 64, 1, 2, bias=False), nn.BatchNorm2d(64)
        )
        self.layer1 = nn.Sequential(
            Bottleneck(16, 16, 2, downsample), Bottleneck(64, 16)
        )
        self.fc = nn.Linear(64, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer1(functional.relu(self.bn1(self.conv1(x))))
        logits: Tensor = self.fc(x.mean((2, 3)))
        return logits


def classifier(
    build: Callable[[], nn.Module], side: int, rate: float, steps: int, run: Run
) -> None:
    def center_of(key: str) -> float:
        if key.endswith("bias") and not key.startswith("fc"):
            return 0.5
        if key.startswith("layer") and key.endswith(("bn2.weight", "bn3.weight")):
            return 0.25
        return float(key.endswith(("weight", "running_var")))

    model = build()
    run.start_from_noise(model, center_of)
    # A color for each picture makes its pixels' gradients add up, while the flips' errors do not.
    shape = (BATCH, 3, side, side)
    colors = run.data("colors", run.noise(BATCH, 3, 1, 1))
    pictures = (colors.float() + noise(PICTURE_KEY, prod(shape)).view(shape)).to(
        run.dtype
    )
    labels = run.data("labels", run.labels(CLASSES, BATCH))
    optimizer = run.sgd(rate)
    for _ in range(steps):
        run.minimize(optimizer, functional.cross_entropy(model(pictures), labels))


def gpt2(run: Run) -> None:
    sizes = {"vocab_size": 131, "n_positions": 72, "n_embd": 64, "n_layer": 2}
    off = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
    config = GPT2Config(**sizes, **off, n_head=2, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    run.start_from_noise(model, lambda key: float(key.endswith("weight")))
    tokens = run.data("inputs", run.labels(131, 3, 72))
    labels = run.data("labels", run.labels(131, 3, 72))
    optimizer = run.sgd(0.1)
    for _ in range(3):
        run.minimize(optimizer, next_token_loss(model, tokens, labels))


RESNET18 = partial(torchvision.models.resnet18, num_classes=CLASSES)
PROGRAMS: dict[str, Callable[[Run], None]] = {
    "cnn": partial(classifier, partial(Cnn, 16), 16, 0.002, 3),
    "bottlenecks": partial(classifier, Bottlenecks, 16, 0.02, 3),
    "resnet18": partial(classifier, RESNET18, 32, 0.002, 2),
    "gpt2": gpt2,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        record(f"gpu_{name}", PROGRAMS[name], f16=True)
