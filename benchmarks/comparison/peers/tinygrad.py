"""tinygrad on Yoke's OpenCL device, with the whole step under TinyJit.

The JIT has captured the step by the end of the checked ones. tinygrad's own variables, such as
JITBEAM for its search of kernels, reach it from the environment.
"""

from importlib.metadata import version

from safetensors.numpy import load_file
from tinygrad import Context, Device, Tensor, TinyJit, nn

from ..errors import Absent
from .serving import Peer, Request
from .tinygrad_models import Model


def _require_device(name: str) -> None:
    found = vars(Device["CL"])["device_name"]
    if found.strip() != name.strip():
        raise Absent(
            f"tinygrad opens {found}, not {name}; point OCL_ICD_VENDORS at that driver alone"
        )


class Training:
    name = f"tinygrad {version('tinygrad')}"

    def __init__(self, request: Request) -> None:
        _require_device(request.device.name)
        work = request.work
        self.model = Model(work, request.weights_file)
        batch = load_file(request.batch_file)
        self.inputs = Tensor(batch["inputs"]).realize()
        self.labels = Tensor(batch["labels"].flatten()).realize()
        tensors = list(self.model.tensors.values())
        self.optimizer = nn.optim.SGD(tensors, work.learning_rate, work.momentum)
        self.step = TinyJit(self._step)

    def _step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.model(inputs).sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*self.optimizer.schedule_step())

    def run(self, repeats: int) -> None:
        with Context(DEV="CL", TRAINING=1):
            for _ in range(repeats):
                self.loss = self.step(self.inputs, self.labels)
        Device["CL"].synchronize()

    def observe(self) -> dict[str, object]:
        return {"outputs": [self.loss.item()]}


def create(request: Request) -> Peer:
    with Context(DEV="CL"):
        return Training(request)
