"""What warm caches save a start."""

import tempfile
import time

from ..agreement import require_agreement
from ..host import Device, Host
from ..results import Figures, compared
from ..sides import on_cores, training_command
from ..work import Work
from ..workers import launched

# Yoke's own, then those of PoCL, Mesa, NVIDIA's two APIs and Intel's OpenCL, then all others.
CACHE_VARIABLES = (
    "YOKE_CACHE_DIR",
    "POCL_CACHE_DIR",
    "MESA_SHADER_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
    "CUDA_CACHE_PATH",
    "NEO_CACHE_DIR",
    "XDG_CACHE_HOME",
)
WARM_STARTS = 3  # after each cold one, which can take minutes


def _first_step(
    host: Host, work: Work, device: Device, caches: str
) -> tuple[float, float]:
    """The seconds from launching `yoke train` to its first loss, and that loss."""
    words = training_command(host, work, device, steps=1)
    command = on_cores(host.cores, *words, **dict.fromkeys(CACHE_VARIABLES, caches))
    began = time.perf_counter()
    with launched(command) as process:
        events = [(time.perf_counter() - began, event) for event in process.lines()]
    return next((at, event["loss"]) for at, event in events if event["event"] == "step")


def second_start(host: Host, work: Work) -> Figures:
    device = host.fastest()
    cold, warm = [], []
    for _ in host.schedule.each(least=1):
        with tempfile.TemporaryDirectory(dir=host.folder) as caches:
            cold_seconds, cold_loss = _first_step(host, work, device, caches)
            for _ in range(WARM_STARTS):
                seconds, loss = _first_step(host, work, device, caches)
                require_agreement([loss], [cold_loss], "its cold start", work.precision)
                cold.append(cold_seconds)
                warm.append(seconds)
    return compared(warm, cold, "s", f"{work}; {device}", less_is_better=True)
