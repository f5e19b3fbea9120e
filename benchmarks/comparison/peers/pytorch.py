"""PyTorch in eager mode: on the host's cores, as a rank of DDP, or on the GPU that Yoke uses."""

import os
from datetime import timedelta

import torch
from safetensors.torch import load_file
from torch import Tensor, distributed, nn

from ..errors import Absent
from ..host import Device
from .pytorch_models import load_model
from .serving import Peer, Request, sampled_positions

NAME = f"PyTorch {torch.__version__}"
RANK_TIMEOUT = timedelta(minutes=5)


def _pci_address(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    return f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0"


def _find_gpu(wanted: Device) -> int:
    """ROCm's devices are called cuda too."""
    if not torch.cuda.is_available():
        raise Absent(f"{NAME} reaches no GPU; install its build for CUDA or ROCm")
    indices = range(torch.cuda.device_count())
    for index in indices:
        if _pci_address(index) == (wanted.pci_address or "").lower():
            return index
    # Some drivers give no address, and a virtual machine may give each API another.
    for index in indices:
        if torch.cuda.get_device_name(index) == wanted.name:
            return index
    raise Absent(
        f"{NAME} does not reach {wanted.name}; give --devices one that it does"
    )


def _open(wanted: Device, tf32: bool) -> torch.device:
    if wanted.type == "cpu":
        return torch.device("cpu")
    device = torch.device("cuda", _find_gpu(wanted))
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    if not tf32:
        # Yoke's f32 is f32, and its sums are f32 in any precision.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    return device


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


class Product:
    name = NAME

    def __init__(self, request: Request, device: torch.device) -> None:
        kind = torch.float16 if request.work.precision == "f16" else torch.float32
        data = load_file(request.batch_file)
        self.operands = [
            data[key].to(device, kind, copy=True) for key in ("first", "second")
        ]
        self.result = torch.zeros_like(self.operands[0])

    def run(self, repeats: int) -> None:
        first, second = self.operands
        for _ in range(repeats):
            torch.mm(first, second, out=self.result)
        _wait(self.result.device)

    def observe(self) -> dict[str, object]:
        positions = sampled_positions(self.result.numel())
        return {"outputs": self.result.flatten()[positions].tolist()}


class Training:
    """The batch stays on the device, and no step waits for its loss."""

    def __init__(self, request: Request, device: torch.device) -> None:
        work = request.work
        self.name = NAME + (", DDP over gloo" if request.ranks else "")
        self.device, self.ranks = device, request.ranks
        self.model = load_model(work, request.weights_file).to(device)
        batch = {
            key: whole.chunk(request.ranks or 1)[request.rank].to(device, copy=True)
            for key, whole in load_file(request.batch_file).items()
        }
        self.inputs, self.labels = batch["inputs"], batch["labels"].long().flatten()
        if request.channels_last:
            self.inputs = self.inputs.to(memory_format=torch.channels_last)
            for weight in self.model.parameters():
                if weight.dim() == 4:
                    weight.data = weight.to(memory_format=torch.channels_last)
        if request.ranks:
            self._join_ranks(request)
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), work.learning_rate, work.momentum, fused=True
        )
        self.step = self._step_in_f16 if work.precision == "f16" else self._step
        self.scaler = torch.GradScaler(
            device.type, work.loss_scale, enabled=work.precision == "f16"
        )
        self.loss = torch.zeros(())

    def _join_ranks(self, request: Request) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        distributed.init_process_group(
            "gloo",
            store=distributed.FileStore(request.store, request.ranks),
            rank=request.rank,
            world_size=request.ranks,
            timeout=RANK_TIMEOUT,
        )
        self.model = nn.parallel.DistributedDataParallel(
            self.model, gradient_as_bucket_view=True
        )

    def _forward(self) -> Tensor:
        return nn.functional.cross_entropy(self.model(self.inputs), self.labels)

    def _step(self) -> Tensor:
        loss = self._forward()
        torch.autograd.backward(loss)
        self.optimizer.step()
        return loss

    def _step_in_f16(self) -> Tensor:
        with torch.autocast(self.device.type, torch.float16):
            loss = self._forward()
        torch.autograd.backward(self.scaler.scale(loss))
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def run(self, repeats: int) -> None:
        for _ in range(repeats):
            self.optimizer.zero_grad()
            self.loss = self.step().detach()
        _wait(self.device)

    def observe(self) -> dict[str, object]:
        if self.ranks:
            distributed.all_reduce(self.loss)
        return {"outputs": [self.loss.item() / (self.ranks or 1)]}


class CountedTraining:
    """Also gives the most bytes that PyTorch's allocator had handed out at one time."""

    name = NAME

    def __init__(self, request: Request, device: torch.device) -> None:
        torch.backends.cudnn.benchmark = False  # its trials would count
        self.training = Training(request, device)

    def run(self, repeats: int) -> None:
        device = self.training.device
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            self.training.run(repeats)
            self.peak_bytes = torch.cuda.max_memory_allocated(device)
            return
        # The CPU's allocator keeps no count, but tells the profiler of each change.
        self.training.optimizer.zero_grad()
        held = self.peak_bytes = self._lasting_bytes()
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            self.training.run(repeats)
        changes = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
        for change in sorted(changes, key=lambda event: event.start_ns()):
            held += change.nbytes()
            self.peak_bytes = max(self.peak_bytes, held)

    def _lasting_bytes(self) -> int:
        training = self.training
        states = training.optimizer.state.values()
        tensors = [
            *training.model.parameters(),
            *training.model.buffers(),
            *(tensor for state in states for tensor in state.values()),
            training.inputs,
            training.labels,
        ]
        return sum(tensor.nbytes for tensor in tensors)

    def observe(self) -> dict[str, object]:
        return self.training.observe() | {"peak_bytes": self.peak_bytes}


def create(request: Request) -> Peer:
    device = _open(request.device, request.tf32)
    if request.work.multiplies:
        return Product(request, device)
    return (CountedTraining if request.counts_memory else Training)(request, device)
