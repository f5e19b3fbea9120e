"""The side of transformers and PEFT in lora.py. Its options and events are those of `yoke train`."""

import argparse
import json
import time
from importlib.metadata import version
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import AutoModelForCausalLM
from transformers.utils import logging


def emit(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def load_base(folder: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="sdpa"
    )


def prepare(given: argparse.Namespace) -> None:
    """Fetches the model, and writes the adapter and the tokens that both sides start from."""
    torch.manual_seed(0)
    base = snapshot_download(given.init, allow_patterns=["*.json", "model.safetensors"])
    model = load_base(base)
    tokens = torch.randint(model.config.vocab_size, (given.steps, given.sequence + 1))
    samples = {"inputs": tokens[:, :-1].clone(), "labels": tokens[:, 1:].clone()}
    save_file(samples, given.data)
    config = LoraConfig(
        r=given.lora, lora_alpha=2 * given.lora, target_modules="all-linear"
    )
    get_peft_model(model, config).save_pretrained(given.adapter)
    packages = ("torch", "transformers", "peft")
    emit(base=base, name=", ".join(f"{name} {version(name)}" for name in packages))


def train(given: argparse.Namespace) -> None:
    model = PeftModel.from_pretrained(
        load_base(given.init), given.adapter, is_trainable=True
    ).train()
    trained = [value for value in model.parameters() if value.requires_grad]
    optimizer = torch.optim.AdamW(trained, given.lr, fused=True)
    samples = load_file(given.data)
    ends = []
    for step in range(given.steps):
        # The logits get no name, which would keep them alive through the backward pass.
        loss = functional.cross_entropy(
            model(samples["inputs"][step, None], use_cache=False).logits.squeeze(0),
            samples["labels"][step],
        )
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        emit(event="step", loss=loss.item())
        ends.append(time.perf_counter())
    emit(event="done", samples_per_second=(given.steps - 1) / (ends[-1] - ends[0]))


def main() -> None:
    actions = {"prepare": prepare, "train": train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    for name in ("--init", "--adapter", "--data"):
        parser.add_argument(name, required=True)
    for name in ("--steps", "--lora", "--sequence"):
        parser.add_argument(name, type=int)
    parser.add_argument("--lr", type=float)
    given = parser.parse_args()
    logging.disable_progress_bar()
    actions[given.action](given)


if __name__ == "__main__":
    main()
