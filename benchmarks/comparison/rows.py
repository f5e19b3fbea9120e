"""The rows: what each compares, and its target."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .errors import Absent, Failure
from .experiments import doubling, front_end, programs, race, starting
from .host import Host
from .results import Figures, Result, Target
from .work import (
    CNN,
    GPT2,
    MLP,
    RESNET18,
    RESNET50,
    SMALL_GPT2,
    TINY_CNN,
    TINY_GPT2,
    Work,
    matmul,
)

PEERS = {
    "pytorch": "PyTorch",
    "tinygrad": "tinygrad",
    "clblast": "CLBlast",
    "ggml": "ggml Vulkan",
}
BANDWIDTH_KERNELS = (
    "add-relu",
    "channel-bias",
    "gelu",
    "batch-norm",
    "layer-norm",
    "softmax",
    "momentum",
    "adamw",
)


@dataclass(frozen=True)
class Row:
    name: str
    against: str
    measure: Callable[[Host], Figures]
    target: Target | Callable[[Host], Target] | None = None
    unit: str = "x"
    simulated: bool = False
    timed: bool = True
    only_if_named: bool = False

    def run(self, host: Host) -> Result:
        target = self.target(host) if callable(self.target) else self.target
        result = Result(self.name, self.against, self.unit, target, self.simulated)
        try:
            figures = self.measure(host)
        except Absent as reason:
            return replace(result, reason=str(reason))
        except Failure as reason:
            return replace(result, failed=True, reason=str(reason))
        return replace(result, figures=figures, disturbed=self.timed and host.is_busy())


def _race(
    name: str,
    place: race.Place,
    work: Work,
    peer: str,
    least: float | None = None,
    channels_last: bool = False,
    tf32: bool = False,
) -> Row:
    return Row(
        name,
        PEERS[peer]
        + (", channels-last" if channels_last else "")
        + (", TF32" if tf32 else ""),
        partial(
            race.speed,
            place=place,
            work=work,
            peer=peer,
            channels_last=channels_last,
            tf32=tf32,
        ),
        None if least is None else Target(least),
    )


def _training_rows() -> Iterator[Row]:
    place = Host.opencl_cpu
    for work, least in ((MLP, 1.0), (CNN, 1.0), (RESNET18, 0.6), (SMALL_GPT2, 0.6)):
        yield _race(f"pytorch/{work.model}", place, work, "pytorch", least)
    for work in (CNN, RESNET18):
        yield _race(f"channels-last/{work.model}", place, work, "pytorch", None, True)
    # A whole batch of resnet18 would take tinygrad a minute a step.
    for work in (MLP, CNN, replace(RESNET18, batch=4), SMALL_GPT2):
        yield _race(f"tinygrad/{work.model}", place, work, "tinygrad", 3)


def _doubling_rows() -> Iterator[Row]:
    for name, work, by_ranks, least, least_of_ddp in (
        ("two-devices/cnn", CNN, False, None, Target(1)),
        ("two-devices/resnet18", RESNET18, False, Target(1.8), Target(1)),
        ("two-ranks/resnet18", RESNET18, True, None, None),
    ):
        own = partial(doubling.speedup, work=work, by_ranks=by_ranks)
        beside = partial(doubling.speedup_over_ddp, work=work, by_ranks=by_ranks)
        yield Row(f"{name}/speedup", "one core", own, least, only_if_named=by_ranks)
        yield Row(
            f"{name}/ddp",
            "DDP's speed-up",
            beside,
            least_of_ddp,
            only_if_named=by_ranks,
        )


def _matmul_rows() -> Iterator[Row]:
    for peer, place, least in (
        ("clblast", Host.opencl_cpu, None),
        ("pytorch", Host.opencl_cpu, None),
        ("ggml", Host.vulkan_cpu, 3),
    ):
        for side in (512, 1024):
            yield _race(f"matmul/{peer}/{side}", place, matmul(side), peer, least)


def _overhead_rows() -> Iterator[Row]:
    for kernel in BANDWIDTH_KERNELS:
        name = f"bandwidth/{kernel}"
        yield Row(
            name, "a plain copy", partial(programs.bandwidth, name=name), Target(0.8)
        )
    yield Row("host/resnet18/ratio", "a planned step", programs.replay, Target(20))
    milliseconds = programs.replay_milliseconds
    yield Row("host/resnet18/time", "", milliseconds, Target(1, at_most=True), "ms")
    start = partial(starting.second_start, work=RESNET18)
    yield Row("start/resnet18", "the cold start", start, Target(5))
    for work in (RESNET18, SMALL_GPT2):
        memory = partial(race.memory, work=work)
        yield Row(
            f"memory/{work.model}", "PyTorch's tensors", memory, Target(1), timed=False
        )


def _front_end_rows() -> Iterator[Row]:
    for work in (RESNET18, SMALL_GPT2):
        name = f"python/{work.model}"
        speed = partial(front_end.speed, work=work)
        yield Row(f"{name}/speed", "the model in C", speed, Target(0.9))
        memory = partial(front_end.memory, work=work)
        yield Row(f"{name}/memory", "the model in C", memory, Target(1), timed=False)
    recording = partial(front_end.recording_milliseconds, work=RESNET50)
    yield Row(
        "python/resnet50/recording", "", recording, Target(10, at_most=True), "ms"
    )


def _simulated_rows() -> Iterator[Row]:
    for name, options, least in (
        ("whole-batch-norm", [], 7.0),
        ("grouped-norm", ["--norm-group", "64"], 7.6),
    ):
        measure = partial(programs.simulation, options=options)
        yield Row(
            f"simulated/{name}",
            "one GPU",
            measure,
            Target(least),
            simulated=True,
            timed=False,
        )
    yield Row(
        "simulated/prediction",
        "a measured run",
        programs.prediction,
        Target(15, at_most=True),
        "%",
    )


def _gpu_target(host: Host, least: float, on_hopper: float) -> Target:
    """Cooperative matrices cannot reach the instructions that give an H100 its peak."""
    gpus = [device for device in host.devices if device.type != "cpu"]
    is_hopper = gpus and any(name in gpus[0].name for name in ("H100", "H200"))
    return Target(on_hopper if is_hopper else least)


def _vendor_rows(
    prefix: str, place: race.Place, side: int, pictures: Work, tokens: Work
) -> Iterator[Row]:
    """Against PyTorch on the same device, with the rows that matter most first."""

    def row(
        name: str, work: Work, targets: tuple[float, float] | None, **options: bool
    ) -> Row:
        raced = _race(
            f"{prefix}/{work.model}/{name}", place, work, "pytorch", None, **options
        )
        if targets is None:
            return raced
        target = partial(_gpu_target, least=targets[0], on_hopper=targets[1])
        return replace(raced, target=target)

    in_f32, in_f16 = (0.7, 0.6), (0.9, 0.5)
    usual = {"channels_last": True, "tf32": True}
    yield row("f16", pictures.on_device().in_f16(), in_f16, **usual)
    yield row("f16", tokens.on_device().in_f16(), in_f16, tf32=True)
    yield row("f32", pictures.on_device(), in_f32)
    yield row("f32", tokens.on_device(), in_f32)
    yield row("tf32", pictures.on_device(), None, **usual)
    yield row("upload", pictures.in_f16(), None, **usual)
    yield row("f16", matmul(side).in_f16(), (0.8, 0.4))
    yield row("f32", matmul(side), (0.7, 0.7))


def _gpu_rows() -> Iterator[Row]:
    yield from _vendor_rows("gpu", Host.gpu, 4096, RESNET50, GPT2)
    for work in (MLP, CNN):
        yield _race(f"gpu/{work.model}/f32", Host.gpu, work.on_device(), "pytorch", 2)


def _tiny_rows() -> Iterator[Row]:
    """They show in seconds, on any device, whether the gpu rows have all that they need."""
    for row in _vendor_rows("tiny", Host.fastest, 64, TINY_CNN, TINY_GPT2):
        yield replace(row, target=None, only_if_named=True)


ROWS = (
    *_training_rows(),
    *_doubling_rows(),
    *_matmul_rows(),
    *_overhead_rows(),
    *_front_end_rows(),
    *_simulated_rows(),
    *_gpu_rows(),
    *_tiny_rows(),
)


def _selects(pattern: str, name: str) -> bool:
    return f"{name}/".startswith(f"{pattern.rstrip('/')}/")


def select(patterns: Sequence[str]) -> list[Row]:
    """Each pattern is a row's name, or its start up to a slash."""
    if not patterns:
        return [row for row in ROWS if not row.only_if_named]
    for pattern in patterns:
        if not any(_selects(pattern, row.name) for row in ROWS):
            raise ValueError(f"there is no row {pattern!r}; --list shows them")
    return [
        row for row in ROWS if any(_selects(pattern, row.name) for pattern in patterns)
    ]
