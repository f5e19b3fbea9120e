"""PyTorch's models through Yoke's own Python package, in an ordinary loop."""

import time

import torch
import yoke
from safetensors.torch import load_file
from torch import nn

from .pytorch_models import load_model
from .serving import Peer, Request


class Training:
    """As on the C side, each step uploads its batch, and no step waits for its loss."""

    name = f"PyTorch {torch.__version__} with yoke.prepare"

    def __init__(self, request: Request) -> None:
        work = request.work
        yoke.init(devices=request.device.id)
        model = load_model(work, request.weights_file)
        optimizer = torch.optim.SGD(
            model.parameters(), work.learning_rate, work.momentum
        )
        self.model, self.optimizer = yoke.prepare(model, optimizer)
        batch = load_file(request.batch_file)
        self.inputs, self.labels = batch["inputs"], batch["labels"].long().flatten()
        self.loss = torch.zeros(())
        self.recording_seconds = 0.0

    def run(self, repeats: int) -> None:
        start = time.thread_time()
        for _ in range(repeats):
            self.loss = nn.functional.cross_entropy(
                self.model(self.inputs), self.labels
            )
            self.optimizer.zero_grad()
            self.loss.backward()  # type: ignore[no-untyped-call,unused-ignore]
            self.optimizer.step()
        yoke.wait()
        self.recording_seconds = (time.thread_time() - start) / repeats

    def observe(self) -> dict[str, object]:
        return {
            "outputs": [self.loss.item()],
            "peak_bytes": yoke.usage()[0]["peak_bytes"],
            "recording_seconds": self.recording_seconds,
        }


def create(request: Request) -> Peer:
    return Training(request)
