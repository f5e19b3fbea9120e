"""Checks the yoke command against PyTorch on a published model, which it fetches by name.

    check.py resnet18|resnet50|gpt2

It needs torchvision, transformers and huggingface_hub. YOKE_COMMAND is the command (build/yoke),
and YOKE_DEVICES the device, which is opened once and then three times (vulkan:0).
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import GPT2LMHeadModel

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "gpt2": "distilbert/distilgpt2",
}
BATCH = 6
STEPS = 3
# At higher rates, a ResNet on so small a batch is chaotic, and f32 soon leaves f64 in PyTorch too.
RATES = {"resnet18": 1e-5, "resnet50": 1e-6, "gpt2": 1e-4}
LOGITS_TOLERANCE = 1e-3
# Yoke may be this many times as far from PyTorch's f64 as PyTorch's own f32 is.
ROUNDING_FACTOR = 5


@dataclass
class Outcome:
    losses: list[float]
    weights: Tensor  # all parameters in one vector


def yoke(devices: int, *arguments: object) -> list[Any]:
    device = os.environ.get("YOKE_DEVICES", "vulkan:0").split(",")[0]
    command = [os.environ.get("YOKE_COMMAND", "build/yoke"), *map(str, arguments)]
    command += [
        "--devices",
        ",".join([device] * devices),
        "--batch",
        str(BATCH),
        "--json",
    ]
    output = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return [json.loads(line) for line in output.splitlines()]


def make_batch(name: str) -> dict[str, Tensor]:
    if name == "gpt2":
        tokens = torch.randint(50257, (BATCH, 9))
        tokens[:, 3] = 50256  # the embedding's last row, in its last block
        return {"inputs": tokens[:, :-1].clone(), "labels": tokens[:, 1:].clone()}
    smooth = functional.interpolate(torch.randn(BATCH, 3, 8, 8), 64, mode="bicubic")
    labels = torch.randint(1000, (BATCH,))
    return {"inputs": smooth + torch.randn_like(smooth) / 2, "labels": labels}


def load_model(name: str, weights: str | Path) -> Any:
    """Strictly, but for the published GPT-2, whose masks and head transformers has to adapt."""
    if name != "gpt2":
        model = torchvision.models.get_model(name)
    else:
        off = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
        model = GPT2LMHeadModel.from_pretrained(REPOSITORIES[name], **off)
    if name != "gpt2" or isinstance(weights, Path):
        model.load_state_dict(load_file(weights), strict=True)
    return model


def logits_of(model: nn.Module, inputs: Tensor) -> Tensor:
    if inputs.is_floating_point():
        logits: Tensor = model(inputs.to(next(model.parameters()).dtype))
    else:
        logits = model(inputs).logits
    return logits


def flat_weights(model: nn.Module) -> Tensor:
    return torch.cat(
        [value.detach().flatten().double() for value in model.parameters()]
    )


def fine_tune(model: nn.Module, batch: dict[str, Tensor], rate: float) -> Outcome:
    optimizer = torch.optim.SGD(model.train().parameters(), rate)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = logits_of(model, batch["inputs"]).flatten(0, -2)
        loss = functional.cross_entropy(logits, batch["labels"].flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return Outcome(losses, flat_weights(model))


def fine_tune_in_f32(
    model: nn.Module, batch: dict[str, Tensor], rate: float
) -> Iterator[Outcome]:
    """One computation, rounded in four ways. A single run says little about rounding, since all
    depends on whether it happens to flip a ReLU."""
    for order, onednn in product(
        (batch, {k: v.flip(0) for k, v in batch.items()}), (True, False)
    ):
        with torch.backends.mkldnn.flags(enabled=onednn):
            yield fine_tune(deepcopy(model), order, rate)


def fine_tune_in_yoke(name: str, weights: str, data: Path, devices: int) -> Outcome:
    saved = data.with_name("tuned.safetensors")
    events = yoke(
        devices,
        *("train", name, "--data", data, "--init", weights, "--save", saved),
        *("--optimizer", "sgd", "--lr", RATES[name], "--steps", STEPS),
    )
    losses = [event["loss"] for event in events if event["event"] == "step"]
    return Outcome(losses, flat_weights(load_model(name, saved)))


def check_logits(name: str, weights: str, data: Path) -> None:
    saved = data.with_name("logits.safetensors")
    with torch.no_grad():
        model = load_model(name, weights).double().eval()
        expected = logits_of(model, load_file(data)["inputs"])
    for devices in (1, 3):
        yoke(
            devices, "eval", name, "--data", data, "--init", weights, "--logits", saved
        )
        error = (load_file(saved)["logits"].view_as(expected) - expected).abs().max()
        print(f"{name} on {devices}: logits differ by at most {error:.1e}")
        assert error <= LOGITS_TOLERANCE


def check_fine_tuning(name: str, weights: str, data: Path) -> None:
    batch, model = load_file(data), load_model(name, weights)
    exact = fine_tune(deepcopy(model).double(), batch, RATES[name])
    movement = exact.weights.dist(flat_weights(model))
    print(f"{name} in PyTorch's f64: losses {exact.losses}")

    def errors(who: str, outcome: Outcome) -> Tensor:
        pairs = zip(outcome.losses, exact.losses, strict=True)
        loss = max(abs(near / true - 1) for near, true in pairs)
        moved = (outcome.weights.dist(exact.weights) / movement).item()
        print(
            f"{name} {who}: losses differ by {loss:.1e}, weights by {moved:.1e} of their move"
        )
        return torch.tensor([loss, moved])

    own = [
        errors("in PyTorch's f32", run)
        for run in fine_tune_in_f32(model, batch, RATES[name])
    ]
    allowed = ROUNDING_FACTOR * torch.stack(own).amax(0)
    wrong = fine_tune(deepcopy(model), batch, 0.9 * RATES[name])
    assert (errors("with 0.9 of the gradient", wrong) > allowed).any(), (
        "the check is too loose"
    )
    for devices in (1, 3):
        outcome = fine_tune_in_yoke(name, weights, data, devices)
        assert (errors(f"on {devices}", outcome) <= allowed).all()


def main(name: str) -> None:
    torch.manual_seed(0)
    hf_hub_download(REPOSITORIES[name], "config.json")
    weights = hf_hub_download(REPOSITORIES[name], "model.safetensors")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "batch.safetensors")
        save_file(make_batch(name), data)
        check_logits(name, weights, data)
        check_fine_tuning(name, weights, data)


if __name__ == "__main__":
    main(sys.argv[1])
