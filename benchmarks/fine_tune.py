"""Fine-tunes ResNet-18 on a folder of pictures, with Yoke and with PyTorch.

Usage: fine_tune.py build/yoke [DEVICES]

It follows docs/fine-tuning.md on Fashion-MNIST pictures, and fails unless
Yoke's accuracy is within 2 points of PyTorch's mean over three seeds, and torchvision
predicts from the saved file what `yoke predict` does. It needs torchvision, safetensors
and huggingface_hub, and downloads the weights.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = {1: "trouser", 3: "dress", 5: "sandal", 7: "sneaker", 9: "ankle boot"}
PICTURES_A_CLASS = 100
SIDE, BATCH, EPOCHS, RATE = 64, 25, 3, 0.001


def write_part(prefix: str, folder: Path) -> None:
    def read(name: str, header: int) -> Any:
        packed = (FASHION / f"{prefix}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    for label, name in CLASSES.items():
        (folder / name).mkdir(parents=True)
        for number, image in enumerate(images[labels == label][:PICTURES_A_CLASS]):
            side = 56 + 8 * (number % 5)
            picture = Image.fromarray(image).resize((side, side))
            picture.save(folder / name / f"{number}.{'png' if number % 2 else 'JPG'}")


def run_yoke(*arguments: object) -> list[dict[str, Any]]:
    devices = ["--devices", sys.argv[2]] if len(sys.argv) > 2 else []
    command = [sys.argv[1], *map(str, arguments), *devices, "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in output.splitlines()]


def train_yoke(start: str, folder: Path, saved: Path) -> float:
    options = (
        f"--classes {len(CLASSES)} --image-size {SIDE} --normalize imagenet --flip "
        f"--batch {BATCH} --epochs {EPOCHS} --lr {RATE} --schedule cosine"
    ).split()
    files = ["--data", folder, "--init", start, "--save", saved]
    events = run_yoke("train", "resnet18", *files, *options)
    return float([e for e in events if e["event"] == "epoch"][-1]["test_accuracy"])


def open_folder(folder: Path, flip: bool) -> Any:
    steps = [
        transforms.Resize(SIDE),
        transforms.CenterCrop(SIDE),
        transforms.RandomHorizontalFlip(0.5 if flip else 0),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    return datasets.ImageFolder(folder, transforms.Compose(steps))


def train_pytorch(start: str, folder: Path, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    model: nn.Module = models.resnet18()
    model.load_state_dict(load_file(start))
    model.fc = nn.Linear(512, len(CLASSES))
    batches = DataLoader(open_folder(folder / "train", True), BATCH, shuffle=True)
    adamw = torch.optim.AdamW(model.parameters(), RATE)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adamw, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for inputs, labels in batches:
            adamw.zero_grad()
            nn.CrossEntropyLoss()(model(inputs), labels).backward()
            adamw.step()
            cosine.step()
    return model


def probabilities(model: nn.Module, pictures: Any) -> Tensor:
    model.eval()
    with torch.no_grad():
        logits = [model(inputs) for inputs, _ in DataLoader(pictures, BATCH)]
    return torch.cat(logits).softmax(1)


def accuracy(chances: Tensor, pictures: Any) -> float:
    return float((chances.argmax(1) == torch.tensor(pictures.targets)).double().mean())


def check_saved(saved: Path, pictures: Any) -> bool:
    model = models.resnet18(num_classes=len(CLASSES))
    model.load_state_dict(load_file(saved), strict=True)
    with safe_open(saved, "pt") as file:
        names = json.loads(file.metadata()["yoke.recipe"])["classes"]
    chances = probabilities(model, pictures)
    paths = [path for path, _ in pictures.samples[::10]]
    events = run_yoke("predict", "resnet18", "--init", saved, *paths)
    worst = max(
        abs(float(row[names.index(event["class"])]) - event["probability"])
        for row, event in zip(chances[::10], events, strict=True)
    )
    print(f"Yoke's file in torchvision: {accuracy(chances, pictures):.1%}")
    print(f"Largest difference of a probability from yoke predict: {worst:.4f}")
    # Pillow rounds the scaled pictures to bytes, and Yoke does not.
    return bool(names == pictures.classes and worst < 0.05)


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    start = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    with TemporaryDirectory() as scratch:
        folder, saved = Path(scratch, "pictures"), Path(scratch, "tuned.safetensors")
        write_part("train", folder / "train")
        write_part("t10k", folder / "val")
        test = open_folder(folder / "val", False)
        ours = train_yoke(start, folder, saved)
        print(f"Yoke: {ours:.1%}")
        usable = check_saved(saved, test)
        theirs = [
            accuracy(probabilities(train_pytorch(start, folder, seed), test), test)
            for seed in range(3)
        ]
    print("PyTorch:", ", ".join(f"{each:.1%}" for each in theirs))
    sys.exit(0 if usable and abs(ours - mean(theirs)) <= 0.02 else 1)


if __name__ == "__main__":
    main()
