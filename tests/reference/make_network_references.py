"""Records torchvision's ResNets and a tiny GPT-2 of transformers, for their tests."""

from copy import deepcopy
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import torchvision
from runs import FOLDER, Run, record
from torch import Tensor, nn
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

CLASSES = 7


def note_initial_values(run: Run, model: nn.Module) -> None:
    """The mean, the deviation and the kurtosis, which tells uniform from normal draws."""
    for name, value in model.named_parameters():
        variance, mean = torch.var_mean(value.detach().double(), correction=0)
        fourth = (value.detach() - mean).pow(4).mean()
        kurtosis = fourth / variance**2 if variance else 0
        run.entries[f"initial/{name}"] = torch.tensor(
            [mean, variance.sqrt(), kurtosis]
        ).float()


def resnet(name: str, last_norm: str, steps: int, run: Run) -> None:
    def center_of(key: str) -> float:
        """Weak residual branches keep rounding errors from growing with the depth."""
        if key.startswith("layer") and key.endswith(f"{last_norm}.weight"):
            return 0.25
        return float(key.endswith(("weight", "running_var")))

    torch.manual_seed(0)
    model = torchvision.models.get_model(name, num_classes=CLASSES)
    note_initial_values(run, model)
    run.start_from_noise(model, center_of)
    pictures = run.data("inputs", run.noise(3, 3, 7, 33))
    labels = run.data("labels", run.labels(CLASSES, 3))
    optimizer = run.sgd(0.002)
    for _ in range(steps):
        run.minimize(optimizer, functional.cross_entropy(model(pictures), labels))
    with torch.no_grad():
        run.entries["logits"] = model.eval()(pictures).float()
        model.fc, head = nn.Identity(), model.fc
        run.entries["features"] = model(pictures)[:1].float()
        model.fc = head


def next_token_loss(model: nn.Module, tokens: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(
        model(tokens).logits.flatten(0, 1), labels.flatten()
    )


def with_yokes_dropout(run: Run, model: Any, tokens: Tensor) -> Tensor:
    """The logits while training, when each dropout module takes the masks of its own name."""
    model = deepcopy(model).train()
    model.set_attn_implementation("eager")
    names = [
        name for name, part in model.named_modules() if isinstance(part, nn.Dropout)
    ]
    calls = iter(names)  # modules are declared in the order of their use

    def dropout(x: Tensor, *_: object, **__: object) -> Tensor:
        name = next(calls)
        in_block = x.dim() == 3 and ".h." in name  # Yoke has a row for each token there
        rows = x.flatten(0, 1) if in_block else x
        return run.streams.dropout(rows, name, 0.25).view_as(x)

    with patch.object(functional, "dropout", dropout), torch.no_grad():
        logits: Tensor = model(tokens).logits
    assert next(calls, None) is None
    return logits


def gpt2(run: Run) -> None:
    torch.manual_seed(0)
    sizes = {"vocab_size": 37, "n_positions": 11, "n_embd": 24, "n_layer": 2}
    off = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
    config = GPT2Config(**sizes, **off, n_head=3, bos_token_id=0, eos_token_id=0)
    config.to_json_file(FOLDER / "gpt2.json")
    model = GPT2LMHeadModel(config)
    note_initial_values(run, model)
    run.start_from_noise(model, lambda key: float(key.endswith("weight")))
    tokens = run.data("inputs", run.labels(37, 5, 9))
    run.entries["dropped"] = with_yokes_dropout(run, model, tokens)[:2].float()
    labels = run.labels(37, 5, 9)
    labels[1, 4:] = -100
    run.data("labels", labels)
    optimizer = run.sgd(0.1)
    for _ in range(3):
        run.minimize(optimizer, next_token_loss(model, tokens, labels))
    with torch.no_grad():
        run.entries["logits"] = model.eval()(tokens).logits.float()
        features = model.transformer(tokens).last_hidden_state
        run.entries["features"] = features[:1].float()


if __name__ == "__main__":
    record("gpt2", gpt2)
    record("resnet18", partial(resnet, "resnet18", "bn2", 2))
    # With so many ReLUs, a second step would hardly ever stay clear of ties.
    record("resnet50", partial(resnet, "resnet50", "bn3", 1))
