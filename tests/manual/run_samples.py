"""Runs the manual's samples in a scratch folder that has tiny versions of the files they name.

run_samples.py programs PROGRAM...   the harnesses of the C blocks
run_samples.py commands              the `yoke` lines of the shell blocks
"""

import json
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from pages import ROOT, SAMPLED_PAGES, yoke_lines

# The other pages' lines check, tune or time the devices, or need a layer.
PAGES_WITH_RUNS = (
    "README",
    "command",
    "devices",
    "files",
    "fine-tuning",
    "from-pytorch",
)
STAND_INS = {
    "/usr/share/datasets/fashion-mnist": "idx",
    "$DATA": "idx",
    "new/*.jpg": "new/1.jpg",
    "resnet18": "cnn",  # it takes the same options, and a small part of the time
}


def write(path: str, content: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def picture(rng: random.Random, side: int = 32) -> bytes:
    """A grey PNG of noise."""
    header = struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    rows = b"".join(b"\0" + rng.randbytes(side) for _ in range(side))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    )


def write_data() -> None:
    rng = random.Random(0)
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 10, 28, 28) + rng.randbytes(10 * 28 * 28)
        labels = struct.pack(">2I", 0x801, 10) + bytes(range(10))
        write(f"idx/{part}-images-idx3-ubyte", images)
        write(f"idx/{part}-labels-idx1-ubyte", labels)
    for folder in ("photos", "pictures/train", "pictures/val"):
        for label in range(5):
            write(f"{folder}/{label}/1.png", picture(rng))
    write("one_photo/0/1.png", picture(rng))
    write("new/1.jpg", picture(rng))  # the content decides the format
    write("tokens.bin", struct.pack("<40H", *(i % 16 for i in range(40))))
    sizes = {"vocab_size": 16, "n_positions": 4, "n_embd": 8, "n_layer": 1, "n_head": 2}
    write("distilgpt2/config.json", json.dumps(sizes).encode())
    shutil.copytree(ROOT / "tests/data/llama/mistral", "smollm2")
    shutil.copy(ROOT / "tests/data/llama/batch.safetensors", "examples.safetensors")


def run(*command: str) -> None:
    print("$", shlex.join(command), flush=True)
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(f"It ended with the status {status}.")


def run_commands() -> None:
    yoke = os.environ["YOKE_COMMAND"]
    pretrained = "--data photos --classes 10 --steps 1 --save resnet18.safetensors"
    run(yoke, "train", "cnn", *pretrained.split())
    write("cnn/model.safetensors", Path("resnet18.safetensors").read_bytes())
    sizes = "--classes 16 --positions 4 --width 8 --layers 1 --heads 2"
    pretrained = "--data tokens.bin --steps 1 --save distilgpt2/model.safetensors"
    run(yoke, "train", "gpt2", *sizes.split(), *pretrained.split())
    for page in (page for page in SAMPLED_PAGES if page.stem in PAGES_WITH_RUNS):
        for line in yoke_lines(page):
            # Tuning takes minutes, and its profile would change other tests' kernels.
            if line[0] == "tune" or any("opencl:" in word for word in line):
                continue
            if (
                "/shared/photos" in line
            ):  # it is for several hosts, and needs a launcher
                continue
            arguments = [STAND_INS.get(word, word) for word in line]
            if line[0] == "train":
                arguments += ["--steps", "2" if "--resume" in line else "1"]
                if "--resume" not in line:  # each page starts its own run
                    Path("run.ckpt").unlink(missing_ok=True)
            elif line[0] == "check":
                arguments += ["elementwise.exp"]
            run(yoke, *arguments)


def main(kind: str, *programs: str) -> None:
    # Compiling kernels is nearly all of the time, and these compile soonest.
    os.environ["YOKE_KERNELS"] = "plain"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_data()
        if kind == "commands":
            run_commands()
        for program in programs:
            run(program, "idx")


if __name__ == "__main__":
    main(*sys.argv[1:])
