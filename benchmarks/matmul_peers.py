"""Compare Yoke's f32 matmul on an OpenCL CPU device with CLBlast's and PyTorch's.

    python benchmarks/matmul_peers.py --yoke build/yoke --device opencl:0

Needs PyTorch and CLBlast (Debian: libclblast1). The three take turns, and each ratio is taken
within a round, so that a disturbance of the host touches both of its sides. Every result is checked
in double precision; `yoke bench` checks its own.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import torch

SAMPLE_SECONDS = 0.1
SAMPLES = 5

CL_DEVICE_TYPE_CPU = 2
CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002
CL_DEVICE_NAME = 0x102B
CL_MEM_READ_WRITE = 1
CL_MEM_COPY_HOST_PTR = 32
CLBLAST_ROW_MAJOR = 101
CLBLAST_NO_TRANSPOSE = 111


def require(status: int, call: str) -> None:
    if status != 0:
        sys.exit(f"{call} failed with status {status}")


def load_library(name: str, package: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        sys.exit(f"{error}; install {package}")


class OpenCL:
    """A queue on the CPU device of this name. Its objects live until the process ends."""

    def __init__(self, device_name: str) -> None:
        self.api = load_library("libOpenCL.so.1", "ocl-icd-libopencl1")
        self.device = self.find_device(device_name)
        self.context = self.create(
            "clCreateContext", None, 1, byref(self.device), None, None
        )
        self.queue = self.create(
            "clCreateCommandQueue", self.context, self.device, c_uint64(0)
        )

    def call(self, function: str, *arguments: object) -> None:
        require(getattr(self.api, function)(*arguments), function)

    def create(self, function: str, *arguments: object) -> c_void_p:
        status = c_int()
        getattr(self.api, function).restype = c_void_p
        created = getattr(self.api, function)(*arguments, byref(status))
        require(status.value, function)
        return c_void_p(created)

    def find_device(self, name: str) -> c_void_p:
        platforms = (c_void_p * 16)()
        count = c_uint()
        self.call("clGetPlatformIDs", len(platforms), platforms, byref(count))
        for platform in platforms[: count.value]:
            device = c_void_p()
            kind = c_uint64(CL_DEVICE_TYPE_CPU)
            if (
                self.api.clGetDeviceIDs(
                    c_void_p(platform), kind, 1, byref(device), None
                )
                == 0
            ):
                found = ctypes.create_string_buffer(1024)
                self.call(
                    "clGetDeviceInfo",
                    device,
                    CL_DEVICE_NAME,
                    c_size_t(1024),
                    found,
                    None,
                )
                if found.value.decode().strip() == name.strip():
                    return device
        sys.exit(f"no OpenCL CPU device is called {name}")

    def compute_units(self) -> int:
        units = c_uint()
        query = CL_DEVICE_MAX_COMPUTE_UNITS
        self.call(
            "clGetDeviceInfo", self.device, query, c_size_t(4), byref(units), None
        )
        return units.value

    def upload(self, values: torch.Tensor) -> c_void_p:
        flags = c_uint64(CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR)
        size, host = c_size_t(values.nbytes), c_void_p(values.data_ptr())
        return self.create("clCreateBuffer", self.context, flags, size, host)

    def download(self, buffer: c_void_p, values: torch.Tensor) -> None:
        span = (c_size_t(0), c_size_t(values.nbytes), c_void_p(values.data_ptr()))
        self.call("clEnqueueReadBuffer", self.queue, buffer, 1, *span, 0, None, None)


def median_gflops(size: int, run: Callable[[int], None]) -> float:
    """Times as `yoke bench` does. `run` multiplies that many times, and waits for the last."""

    def seconds(repeats: int) -> float:
        start = time.perf_counter()
        run(repeats)
        return (time.perf_counter() - start) / repeats

    run(1)
    repeats = int(SAMPLE_SECONDS / seconds(1)) + 1
    return (
        2 * size**3 / statistics.median(seconds(repeats) for _ in range(SAMPLES)) / 1e9
    )


def check(peer: str, a: torch.Tensor, b: torch.Tensor, result: torch.Tensor) -> None:
    expected = a.double() @ b.double()
    error = float((result - expected).abs().max() / expected.abs().max())
    if not error < 1e-5:
        sys.exit(f"{peer}'s product is off by {error:.3g} of its largest element")


def measure_pytorch(a: torch.Tensor, b: torch.Tensor) -> float:
    result = torch.zeros_like(a)

    def run(repeats: int) -> None:
        for _ in range(repeats):
            torch.mm(a, b, out=result)

    rate = median_gflops(len(a), run)
    check("PyTorch", a, b, result)
    return rate


def measure_clblast(opencl: OpenCL, a: torch.Tensor, b: torch.Tensor) -> float:
    clblast = load_library("libclblast.so.1", "libclblast1")
    result = torch.zeros_like(a)
    buffers = [opencl.upload(matrix) for matrix in (a, b, result)]
    size = c_size_t(len(a))
    first, second, third = ((buffer, c_size_t(0), size) for buffer in buffers)
    form = (
        CLBLAST_ROW_MAJOR,
        CLBLAST_NO_TRANSPOSE,
        CLBLAST_NO_TRANSPOSE,
        size,
        size,
        size,
    )
    arguments = (
        *form,
        c_float(1),
        *first,
        *second,
        c_float(0),
        *third,
        byref(opencl.queue),
        None,
    )

    def run(repeats: int) -> None:
        for _ in range(repeats):
            require(clblast.CLBlastSgemm(*arguments), "CLBlastSgemm")
        opencl.call("clFinish", opencl.queue)

    rate = median_gflops(len(a), run)
    opencl.download(buffers[2], result)
    for buffer in buffers:
        opencl.call("clReleaseMemObject", buffer)
    check("CLBlast", a, b, result)
    return rate


def run_yoke(program: str, device: str, *arguments: str) -> list[dict[str, Any]]:
    command = [program, *arguments, "--devices", device, "--json"]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    return [json.loads(line) for line in done.stdout.splitlines()]


def measure_yoke(program: str, device: str, size: int) -> float:
    name = f"gemm/f32/{size}x{size}x{size}"
    results = run_yoke(program, device, "bench", name)
    return float(next(result["value"] for result in results if result["name"] == name))


def show(size: int, name: str, values: list[float], unit: str) -> None:
    spread = f"({min(values):.2f} to {max(values):.2f})"
    print(
        f"{size:>5}  {name:<16}{statistics.median(values):8.2f} {unit:<8} {spread}",
        flush=True,
    )


def compare(options: argparse.Namespace, opencl: OpenCL, size: int) -> None:
    a, b = (2 * torch.rand(size, size) - 1 for _ in range(2))
    rates: dict[str, list[float]] = {"Yoke": [], "PyTorch": [], "CLBlast": []}
    for _ in range(options.rounds):
        rates["Yoke"].append(measure_yoke(options.yoke, options.device, size))
        rates["PyTorch"].append(measure_pytorch(a, b))
        rates["CLBlast"].append(measure_clblast(opencl, a, b))
    for peer, values in rates.items():
        show(size, peer, values, "GFLOP/s")
    for peer in ("PyTorch", "CLBlast"):
        ratios = [
            ours / theirs
            for ours, theirs in zip(rates["Yoke"], rates[peer], strict=True)
        ]
        show(size, f"Yoke / {peer}", ratios, "x")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--yoke", default="build/yoke", help="the command (build/yoke)")
    parser.add_argument(
        "--device", default="opencl:0", help="an OpenCL CPU device (opencl:0)"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 1024])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    devices = run_yoke(options.yoke, options.device, "devices")
    name = next(
        device["name"] for device in devices if device.get("id") == options.device
    )
    opencl = OpenCL(name)
    torch.manual_seed(0)
    torch.set_num_threads(opencl.compute_units())
    print(f"{name}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}")
    for size in options.sizes:
        compare(options, opencl, size)


if __name__ == "__main__":
    main()
