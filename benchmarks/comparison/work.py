"""The work that is compared, with its sizes. benchmarks/stepper.c reads the same fields."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Work:
    """A step of SGD on one generated batch, or the product of two square matrices."""

    model: str  # one of Yoke's, or "matmul"
    batch: int = 0  # over all devices
    side: int = 0  # of a picture or a matrix
    channels: int = 0
    classes: int = 0  # or the vocabulary
    tokens: int = 0
    width: int = 0
    layers: int = 0
    heads: int = 0
    norm_group: int = 0
    precision: str = "f32"
    keeps_batch: bool = False  # on Yoke's device, as the peers always do
    # Adam would hide a gradient of the wrong scale from the check of the losses.
    learning_rate: float = 0.01
    momentum: float = 0.9
    loss_scale: float = 256.0  # in f16; so low that neither side skips a checked step

    @property
    def multiplies(self) -> bool:
        return self.model == "matmul"

    @property
    def unit(self) -> str:
        return "GFLOP/s" if self.multiplies else "samples/s"

    def rate(self, seconds: float) -> float:
        return (2 * self.side**3 / 1e9 if self.multiplies else self.batch) / seconds

    def doubled(self) -> "Work":
        """This batch on each of two devices, with batch norm within each, as DDP has it."""
        return replace(self, batch=2 * self.batch, norm_group=self.batch)

    def in_f16(self) -> "Work":
        return replace(self, precision="f16")

    def on_device(self) -> "Work":
        return replace(self, keeps_batch=True)

    def __str__(self) -> str:
        if self.multiplies:
            sizes = f"{self.side}x{self.side}x{self.side}"
        elif self.tokens:
            sizes = (
                f"{self.layers} layers of {self.width}, {self.heads} heads, "
                f"vocabulary {self.classes}, batch {self.batch}x{self.tokens}"
            )
        else:
            sizes = (
                f"{self.classes} classes, "
                f"batch {self.batch}x{self.channels}x{self.side}x{self.side}"
            )
        kept = ", kept on the device" if self.keeps_batch else ""
        return f"{self.model}, {sizes}{kept}, {self.precision}"


def matmul(side: int) -> Work:
    return Work("matmul", side=side)


MLP = Work("mlp", batch=128, side=28, channels=1, classes=10)
CNN = replace(MLP, model="cnn", learning_rate=0.001)
RESNET18 = Work(
    "resnet18", batch=16, side=224, channels=3, classes=1000, learning_rate=0.001
)
RESNET50 = replace(RESNET18, model="resnet50", batch=128, learning_rate=0.0001)
SMALL_GPT2 = Work(
    "gpt2", batch=8, classes=4096, tokens=128, width=256, layers=4, heads=4
)
GPT2 = Work(
    "gpt2",
    batch=8,
    classes=50257,
    tokens=1024,
    width=768,
    layers=12,
    heads=12,
    learning_rate=0.001,
)

# These stand in for RESNET50 and GPT2 where the tools themselves are tried out.
TINY_CNN = replace(CNN, batch=8, side=12, channels=3)
TINY_GPT2 = replace(GPT2, batch=2, classes=97, tokens=16, width=32, layers=1, heads=2)
