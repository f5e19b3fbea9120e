"""The build, the devices and the cores that a run uses."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import Absent
from .rounds import Schedule
from .workers import Command, output_of

WATCHING_SECONDS = 0.2
BUSY_CORES = 0.5


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    driver: str
    type: str
    chosen: bool
    pci_address: str | None

    def __str__(self) -> str:
        return f"{self.id} ({self.driver})"


def list_devices(yoke: Path) -> list[Device]:
    return [
        Device(*(line[key] for key in Device.__annotations__))
        for line in output_of(Command([str(yoke), "devices", "--json"]))
    ]


@dataclass(frozen=True, eq=False)
class Host:
    build: Path
    folder: Path  # for the weights and batches that the sides share
    schedule: Schedule
    devices: Sequence[Device]  # those that rows may use, the preferred first
    ggml: str  # the library of its Vulkan back end

    @property
    def cores(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))

    def is_busy(self) -> bool:
        """Whether other programs use these cores, which slows each side by another factor."""
        before = self._ticks()
        time.sleep(WATCHING_SECONDS)
        working, idle = (
            now - then for now, then in zip(self._ticks(), before, strict=True)
        )
        return working > BUSY_CORES / len(self.cores) * (working + idle)

    def _ticks(self) -> tuple[int, int]:
        names = {f"cpu{core}" for core in self.cores}
        lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        rows = [list(map(int, words[1:6])) for words in lines if words[0] in names]
        # The columns are user, nice and system, then idle and waiting for input.
        return sum(sum(row[:3]) for row in rows), sum(sum(row[3:]) for row in rows)

    def program(self, name: str) -> str:
        return str(self.build / name)

    def _cpu(self, api: str, remedy: str) -> Device:
        for device in self.devices:
            if device.type == "cpu" and device.id.startswith(f"{api}:"):
                return device
        raise Absent(f"no CPU driver among the {api} devices; {remedy}")

    def opencl_cpu(self) -> Device:
        return self._cpu("opencl", "install PoCL")

    def vulkan_cpu(self) -> Device:
        return self._cpu("vulkan", "install lavapipe")

    def gpu(self) -> Device:
        for device in self.devices:
            if device.type != "cpu":
                return device
        raise Absent("there is no GPU")

    def fastest(self) -> Device:
        """A GPU, else an OpenCL CPU driver, else whatever there is."""
        return min(
            self.devices,
            key=lambda d: (d.type == "cpu", d.type == "cpu" and "opencl" not in d.id),
        )

    def vulkan(self) -> Device:
        """A GPU if there is one."""
        for device in self.devices:
            if device.type != "cpu" and device.id.startswith("vulkan:"):
                return device
        return self.vulkan_cpu()
