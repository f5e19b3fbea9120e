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
from dataclasses import dataclass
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
LEARNING_RATE = 0.001
LOGITS_TOLERANCE = 1e-3
# Yoke may be this many times as far from PyTorch's f64 as PyTorch's own f32 is. One run is a poor
# measure of rounding, so a match by the two tolerances below passes too.
ROUNDING_FACTOR = 5
LOSS_TOLERANCE = 1e-4
MOVEMENT_TOLERANCE = 1e-3


@dataclass
class Outcome:
    losses: Tensor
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


def make_samples(name: str, count: int) -> dict[str, Tensor]:
    if name == "gpt2":
        tokens = torch.randint(50257, (count, 9))
        tokens[:, 3] = 50256  # the embedding's last row, in its last block
        return {"inputs": tokens[:, :-1].clone(), "labels": tokens[:, 1:].clone()}
    smooth = functional.interpolate(torch.randn(count, 3, 8, 8), 64, mode="bicubic")
    return {"inputs": smooth, "labels": torch.randint(1000, (count,))}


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


def fine_tune(model: nn.Module, samples: dict[str, Tensor]) -> Outcome:
    optimizer = torch.optim.SGD(model.train().parameters(), LEARNING_RATE)
    losses = []
    batches = (samples[key].split(BATCH) for key in ("inputs", "labels"))
    for inputs, labels in zip(*batches, strict=True):
        optimizer.zero_grad()
        logits = logits_of(model, inputs).flatten(0, -2)
        loss = functional.cross_entropy(logits, labels.flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return Outcome(torch.tensor(losses, dtype=torch.float64), flat_weights(model))


def check_logits(name: str, weights: str, folder: Path) -> None:
    samples = make_samples(name, BATCH)
    data, saved = folder / "batch.safetensors", folder / "logits.safetensors"
    save_file(samples, data)
    with torch.no_grad():
        expected = logits_of(
            load_model(name, weights).double().eval(), samples["inputs"]
        )
    for devices in (1, 3):
        yoke(
            devices, "eval", name, "--data", data, "--init", weights, "--logits", saved
        )
        error = (load_file(saved)["logits"].view_as(expected) - expected).abs().max()
        print(f"{name} on {devices}: logits differ by at most {error:.1e}")
        assert error <= LOGITS_TOLERANCE


def check_fine_tuning(name: str, weights: str, folder: Path) -> None:
    samples = make_samples(name, STEPS * BATCH)
    data, saved = folder / "data.safetensors", folder / "tuned.safetensors"
    save_file(samples, data)
    exact = fine_tune(load_model(name, weights).double(), samples)
    movement = exact.weights.dist(flat_weights(load_model(name, weights)))

    def errors(who: str, outcome: Outcome) -> tuple[float, float]:
        loss = (outcome.losses / exact.losses - 1).abs().max().item()
        moved = (outcome.weights.dist(exact.weights) / movement).item()
        print(
            f"{name} {who}: losses differ by {loss:.1e}, weights by {moved:.1e} of their move"
        )
        return loss, moved

    own = errors("in PyTorch's f32", fine_tune(load_model(name, weights), samples))
    for devices in (1, 3):
        events = yoke(
            devices,
            *("train", name, "--data", data, "--init", weights, "--save", saved),
            *(
                "--optimizer",
                "sgd",
                "--lr",
                LEARNING_RATE,
                "--steps",
                STEPS,
                "--no-shuffle",
            ),
        )
        losses = [event["loss"] for event in events if event["event"] == "step"]
        tuned = flat_weights(load_model(name, saved))
        loss, moved = errors(
            f"on {devices}", Outcome(torch.tensor(losses, dtype=torch.float64), tuned)
        )
        assert loss <= max(ROUNDING_FACTOR * own[0], LOSS_TOLERANCE)
        assert moved <= max(ROUNDING_FACTOR * own[1], MOVEMENT_TOLERANCE)


def main(name: str) -> None:
    torch.manual_seed(0)
    hf_hub_download(REPOSITORIES[name], "config.json")
    weights = hf_hub_download(REPOSITORIES[name], "model.safetensors")
    with tempfile.TemporaryDirectory() as folder:
        check_logits(name, weights, Path(folder))
        check_fine_tuning(name, weights, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1])
