"""CLBlast's SGEMM on Yoke's OpenCL device. Its objects live until the process ends."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

from safetensors.numpy import load_file

from ..errors import Absent
from .serving import Peer, Request, load_library, sampled_positions

CL_DEVICE_TYPE_ALL = c_uint64(0xFFFFFFFF)
CL_DEVICE_NAME = 0x102B
CL_MEM_COPY_HOST_PTR = c_uint64(32)
ROW_MAJOR = 101
NO_TRANSPOSE = 111
MAX_HANDLES = 16


def _require(status: int, call: str) -> None:
    if status != 0:
        raise RuntimeError(f"{call} failed with status {status}")


class OpenCL:
    """A queue on the device of this name."""

    def __init__(self, name: str) -> None:
        self.api = load_library("libOpenCL.so.1", "install an OpenCL loader")
        device = self._find_device(name)
        self.context = self.create(
            "clCreateContext", None, 1, byref(device), None, None
        )
        self.queue = self.create(
            "clCreateCommandQueue", self.context, device, c_uint64(0)
        )

    def call(self, function: str, *arguments: object) -> None:
        _require(getattr(self.api, function)(*arguments), function)

    def create(self, function: str, *arguments: object) -> c_void_p:
        status = c_int()
        getattr(self.api, function).restype = c_void_p
        created = getattr(self.api, function)(*arguments, byref(status))
        _require(status.value, function)
        return c_void_p(created)

    def _handles(self, function: str, *arguments: object) -> list[c_void_p]:
        """An empty list is an error to OpenCL, and leaves the count at 0."""
        handles, count = (c_void_p * MAX_HANDLES)(), c_uint()
        getattr(self.api, function)(*arguments, MAX_HANDLES, handles, byref(count))
        return [c_void_p(handle) for handle in handles[: count.value]]

    def _find_device(self, name: str) -> c_void_p:
        found = ctypes.create_string_buffer(1024)
        size = c_size_t(len(found))
        for platform in self._handles("clGetPlatformIDs"):
            for device in self._handles("clGetDeviceIDs", platform, CL_DEVICE_TYPE_ALL):
                self.call("clGetDeviceInfo", device, CL_DEVICE_NAME, size, found, None)
                if found.value.decode().strip() == name.strip():
                    return device
        raise Absent(f"no OpenCL device is called {name}")


class Product:
    name = "CLBlast"

    def __init__(self, request: Request) -> None:
        self.clblast = load_library("libclblast.so.1", "install CLBlast")
        self.opencl = OpenCL(request.device.name)
        data = load_file(request.batch_file)
        self.result = 0 * data["first"]
        self.buffers = [
            self.opencl.create(
                "clCreateBuffer",
                self.opencl.context,
                CL_MEM_COPY_HOST_PTR,
                c_size_t(matrix.nbytes),
                c_void_p(matrix.ctypes.data),
            )
            for matrix in (data["first"], data["second"], self.result)
        ]

    def run(self, repeats: int) -> None:
        side, queue = c_size_t(len(self.result)), self.opencl.queue
        first, second, result = ((buffer, c_size_t(0), side) for buffer in self.buffers)
        form = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, side, side, side)
        operands = (c_float(1), *first, *second, c_float(0), *result)
        for _ in range(repeats):
            status = self.clblast.CLBlastSgemm(*form, *operands, byref(queue), None)
            _require(status, "CLBlastSgemm")
        self.opencl.call("clFinish", queue)

    def observe(self) -> dict[str, object]:
        result, blocking = self.result, 1
        span = (c_size_t(0), c_size_t(result.nbytes), c_void_p(result.ctypes.data))
        source = (self.opencl.queue, self.buffers[2])
        self.opencl.call("clEnqueueReadBuffer", *source, blocking, *span, 0, None, None)
        return {"outputs": result.flat[sampled_positions(result.size)].tolist()}


def create(request: Request) -> Peer:
    return Product(request)
