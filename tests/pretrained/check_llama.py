"""Checks the yoke command against transformers and PEFT on SmolLM2, which it fetches by name.

It needs transformers and peft. YOKE_COMMAND is the command (build/yoke), and YOKE_DEVICES the
device, which is opened once and then three times (vulkan:0).
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = [
    ("What is the capital of Peru?", "The capital of Peru is Lima, on the coast."),
    ("Name three metals.", "Iron, copper and tin are three common metals."),
    ("How many legs has a spider?", "A spider has eight legs, and an ant has six."),
]
LENGTH, STEPS, RATE = 40, 5, 0.02
LOGITS_TOLERANCE = 1e-3
LOSS_TOLERANCE = 1e-4  # relative
MOVEMENT_TOLERANCE = 1e-3  # of how far training moved the adapter
SETUPS = [(1, "data"), (3, "data"), (3, "pipeline")]


def yoke(devices: int, *arguments: object) -> list[Any]:
    device = os.environ.get("YOKE_DEVICES", "vulkan:0").split(",")[0]
    command = [os.environ.get("YOKE_COMMAND", "build/yoke"), *map(str, arguments)]
    command += ["--devices", ",".join([device] * devices), "--json"]
    output = subprocess.check_output(command, text=True)
    return [json.loads(line) for line in output.splitlines()]


def make_batch(base: str) -> dict[str, Tensor]:
    tokenizer: Any = AutoTokenizer.from_pretrained(base)
    rows = []
    for question, answer in CHATS:
        chat = [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ]
        words = tokenizer.apply_chat_template(chat, tokenize=False)
        rows.append(tokenizer(words).input_ids[-LENGTH - 1 :])
    tokens = torch.tensor(rows)
    return {"inputs": tokens[:, :-1].clone(), "labels": tokens[:, 1:].clone()}


def load_model(folder: str | Path, dtype: torch.dtype | str = torch.float32) -> Any:
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    model, report = loaded
    assert not any(report.values()), report
    return model


def adapter_weights(model: Any) -> Tensor:
    named = model.named_parameters()
    return torch.cat([v.detach().flatten() for k, v in named if "lora_" in k])


def check_logits(base: str, data: Path) -> None:
    saved = data.with_name("logits.safetensors")
    with torch.no_grad():
        expected = load_model(base, torch.float64)(load_file(data)["inputs"]).logits
    for devices in (1, 3):
        yoke(
            devices, "eval", "llama", "--data", data, "--init", base, "--logits", saved
        )
        error = (load_file(saved)["logits"] - expected).abs().max()
        print(f"on {devices}: logits differ by at most {error:.1e}")
        assert error <= LOGITS_TOLERANCE


def train_in_peft(model: Any, batch: dict[str, Tensor]) -> Tensor:
    optimizer = torch.optim.SGD(model.train().parameters(), RATE)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        logits = model(batch["inputs"]).logits.flatten(0, 1)
        loss = functional.cross_entropy(logits, batch["labels"].flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def check_lora(base: str, data: Path) -> None:
    start, tuned = data.with_name("start"), data.with_name("tuned")
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = get_peft_model(load_model(base), config)
    model.save_pretrained(str(start))
    before = adapter_weights(model)
    expected = train_in_peft(model, load_file(data))
    after = adapter_weights(model)
    del model
    print(f"in PEFT: losses {expected.tolist()}")
    for devices, placement in SETUPS:
        events = yoke(
            devices,
            *("train", "llama", "--data", data, "--init", base, "--adapter", start),
            *("--optimizer", "sgd", "--lr", RATE, "--steps", STEPS, "--save", tuned),
            *("--placement", placement, "--checkpoint", data.with_name("run")),
            "--overwrite",
        )
        losses = torch.tensor([e["loss"] for e in events if e["event"] == "step"])
        loss_error = (losses / expected - 1).abs().max()
        found = adapter_weights(PeftModel.from_pretrained(load_model(base), tuned))
        moved = found.dist(after) / before.dist(after)
        print(
            f"on {devices}, {placement}: losses differ by {loss_error:.1e}, "
            f"the adapter by {moved:.1e} of its move"
        )
        assert loss_error <= LOSS_TOLERANCE and moved <= MOVEMENT_TOLERANCE
    size = (tuned / "adapter_model.safetensors").stat().st_size
    assert data.with_name("run").stat().st_size < 10 * size


def check_merging(base: str, data: Path) -> None:
    """PEFT's merged weights, rounded to bf16, may differ only where a sum lay on a tie."""
    merged = data.with_name("merged")
    resumed = ("--data", data, "--resume", data.with_name("run"))
    yoke(1, "train", "llama", *resumed, "--merge", "--save", merged)
    adapted: Any = PeftModel.from_pretrained(load_model(base), data.with_name("tuned"))
    expected = adapted.merge_and_unload().bfloat16().state_dict()
    original = load_file(Path(base, "model.safetensors"))
    found = load_model(merged, "auto").state_dict()
    assert all(value.dtype == torch.bfloat16 for value in found.values())
    changed = sum(int((original[key] != expected[key]).sum()) for key in original)
    differing = sum(int((found[key] != expected[key]).sum()) for key in original)
    print(f"merging changes {changed} weights, and {differing} differ from PEFT's")
    assert differing < changed / 1000
    assert make_batch(str(merged))["inputs"].equal(load_file(data)["inputs"])


def main() -> None:
    torch.manual_seed(0)
    files = ["*.json", "*.txt", "model.safetensors"]
    base = snapshot_download(REPOSITORY, allow_patterns=files)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "batch.safetensors")
        save_file(make_batch(base), data)
        check_logits(base, data)
        check_lora(base, data)
        check_merging(base, data)


if __name__ == "__main__":
    main()
