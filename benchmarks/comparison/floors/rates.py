"""What a device was measured to do at best, which gives each kernel its floor."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import Failure
from ..host import Device, Host
from ..workers import Command, output_of


@dataclass(frozen=True)
class Rates:
    copy: float  # bytes that are read or written in a second
    product: float  # multiply-adds a second in f32
    matrix_product: (
        float  # the same with f16 operands, on matrices if the device has them
    )


UNKNOWN = Rates(math.inf, math.inf, math.inf)  # gives no floors


def measure(host: Host, device: Device, size: str) -> Rates:
    """`size` is that of a gemm of `yoke bench`. Each product's rate is its best layout's."""
    in_f32 = [f"gemm/{form}/{size}" for form in ("f32", "f32-nt", "f32-tn")]
    copy, in_f16 = "copy/on-device", f"gemm/f16/{size}"
    words = ["bench", "--json", "--devices", device.id, copy, in_f16, *in_f32]
    lines = output_of(Command([host.program("yoke"), *words]))
    values = {line["name"]: line["value"] * 1e9 for line in lines}
    return Rates(values[copy], max(values[n] for n in in_f32) / 2, values[in_f16] / 2)


def read(path: Path) -> Rates:
    try:
        rates = Rates(**json.loads(path.read_text()))
        if all(rate > 0 for rate in asdict(rates).values()):
            return rates
    except (TypeError, ValueError):
        pass
    raise Failure(f"{path} holds no rates; remove it, and they are measured again")


def write(rates: Rates, path: Path) -> None:
    path.write_text(json.dumps(asdict(rates)) + "\n")
