"""ggml's matmul on Yoke's Vulkan device, all in f32. Its objects live until the process ends."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p

from safetensors.numpy import load_file

from ..errors import Absent
from .serving import Peer, Request, load_library, sampled_positions

GGML_TYPE_F32 = 0
CONTEXT_BYTES = 1 << 20  # for three tensors' descriptions and a graph
SIXTEEN_BIT_PATHS = ("F16", "COOPMAT", "COOPMAT2")


class InitParameters(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Product:
    def __init__(self, request: Request) -> None:
        # ggml takes a CPU driver only if it is named.
        os.environ["GGML_VK_VISIBLE_DEVICES"] = request.device.id.partition(":")[2]
        os.environ.update(
            {f"GGML_VK_DISABLE_{path}": "1" for path in SIXTEEN_BIT_PATHS}
        )
        self.api = load_library(
            request.ggml, "install llama.cpp with Vulkan, and give --ggml"
        )
        self.api.ggml_version.restype = c_char_p
        self.name = f"ggml {self.api.ggml_version().decode()}"
        self._require_device(request.device.name)
        self.backend = self._create("ggml_backend_vk_init", c_size_t(0))

        context = self._create("ggml_init", InitParameters(CONTEXT_BYTES, None, True))
        side = c_int64(request.work.side)
        first, second = (
            self._create("ggml_new_tensor_2d", context, GGML_TYPE_F32, side, side)
            for _ in range(2)
        )
        # ggml wants the summed axis innermost in both, and computes its second times its first.
        self.product = self._create("ggml_mul_mat", context, second, first)
        self.graph = self._create("ggml_new_graph", context)
        self.api.ggml_build_forward_expand(self.graph, self.product)
        self._create("ggml_backend_alloc_ctx_tensors", context, self.backend)
        data = load_file(request.batch_file)
        self.result = 0 * data["first"]
        for tensor, matrix in (
            (first, data["first"]),
            (second, data["second"].T.copy()),
        ):
            span = (c_void_p(matrix.ctypes.data), c_size_t(0), c_size_t(matrix.nbytes))
            self.api.ggml_backend_tensor_set(tensor, *span)

    def _create(self, function: str, *arguments: object) -> c_void_p:
        getattr(self.api, function).restype = c_void_p
        created = getattr(self.api, function)(*arguments)
        if not created:
            raise RuntimeError(f"{function} failed")
        return c_void_p(created)

    def _require_device(self, name: str) -> None:
        found = ctypes.create_string_buffer(256)
        if self.api.ggml_backend_vk_get_device_count() > 0:
            self.api.ggml_backend_vk_get_device_description(
                0, found, c_size_t(len(found))
            )
        if found.value.decode().strip() != name.strip():
            raise Absent(
                f"ggml does not open {name}; point VK_DRIVER_FILES at that driver alone"
            )

    def run(self, repeats: int) -> None:
        for _ in range(repeats):
            if self.api.ggml_backend_graph_compute(self.backend, self.graph) != 0:
                raise RuntimeError("ggml_backend_graph_compute failed")

    def observe(self) -> dict[str, object]:
        result = self.result
        span = (c_void_p(result.ctypes.data), c_size_t(0), c_size_t(result.nbytes))
        self.api.ggml_backend_tensor_get(self.product, *span)
        return {"outputs": result.flat[sampled_positions(result.size)].tolist()}


def create(request: Request) -> Peer:
    return Product(request)
