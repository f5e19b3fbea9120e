"""The C library's structs and functions, as include/yoke declares them."""

import ctypes as c
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

F32, I32, BF16, F16 = range(4)
STORE_F32, STORE_FROZEN_F32, STORE_F16, STORE_BF16, STORE_NF4 = range(5)
MAX_RANK = 6
ALL_AXES = -1000
IGNORED_LABEL = -100
ZERO = -1e300
ERROR_ARGUMENT = 1

FOLDER = Path(__file__).parent


class Handle(c.Structure):
    """A yk_tensor."""

    _fields_ = (("context", c.c_void_p), ("step", c.c_uint32), ("node", c.c_int32))


class Shape(c.Structure):
    _fields_ = (("rank", c.c_int32), ("dims", c.c_int64 * MAX_RANK))


class Failure(c.Structure):
    _fields_ = (("status", c.c_int), ("message", c.c_char * 2044))


NoticeCallback = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)

_TYPES: dict[str, Any] = {
    "b": c.c_bool,
    "c": c.c_char_p,
    "d": c.c_double,
    "i": c.c_int,
    "3": c.c_int32 * 3,
    "l": c.c_int64,
    "n": NoticeCallback,
    "p": c.c_void_p,
    "P": c.c_void_p * 3,
    "s": Shape,
    "t": Handle,
    "u": c.c_uint64,
    "v": None,
    "w": c.c_uint32,
}

# The fields of each struct, in order. A letter of _TYPES follows each name.
STRUCTS = {
    "attention_options": "size:u causal:b mask:t scale:d dropout:d name:c",
    "cross_entropy_options": "size:u reduction:i class_weights:t smoothing:d",
    "device_info": "id:c name:c",
    "device_usage": "samples:u busy_seconds:d peak_bytes:u sent_bytes:u allocations:u "
    "compilations:u recordings:u work:u",
    "difference": "kind:c name:c difference:d tolerance:d",
    "explain_options": "size:u json:b everything:b",
    "loss_options": "size:u reduction:i",
    "loss_scaling_options": "size:u scale:d growth_steps:l off:b",
    "optimizer_options": "size:u kind:i parameters:c learning_rate:d momentum:d nesterov:b "
    "weight_decay:d beta1:d beta2:d epsilon:d clip_norm:d warmup_updates:l schedule:i "
    "decay_updates:l decay_factor:d dampening:d maximize:b amsgrad:b",
    "optimizer_state": "updates:l values:P",
    "options": "size:u devices:c shares:c seed:u timeout_seconds:d refuse_cpu_fallback:b "
    "on_notice:n user:p kernels:c max_buffer_bytes:u max_memory_bytes:u max_dispatch_work:u "
    "max_groups:w precision:i gradient_exchange:i host_import:c",
    "parameter_options": "size:u initializer:i center:d spread:d data:p buffer:b type:i frozen:b",
    "placement_options": "size:u kind:i micro_batches:i stages:c split:c replicate:c recompute:c",
    "window_options": "size:u stride:i padding:i dilation:i groups:i output_padding:i _gap:i strides:3 "
    "paddings:3 dilations:3 output_paddings:3 sizes:3 ceil_mode:b exclude_padding:b",
}

# For each signature, the functions that have it. The result's letter comes before the colon.
FUNCTIONS = {
    "c:p": "error",
    "i:p": "step_end step_end_deferred wait",
    "i:pc": "parameter_free release",
    "i:pci": "parameter_store set_storage",
    "i:pcpis": "parameter_write",
    "i:pcpu": "optimizer_state_read optimizer_state_write parameter_read",
    "i:pi": "set_precision",
    "i:pp": "optimizer_set_options set_loss_scaling set_placement verify",
    "i:ppp": "explain open optimizer_create",
    "i:t": "tensor_batch_axis tensor_type",
    "i:tpu": "read",
    "p:pu": "device_at device_usage_at difference_at",
    "s:t": "tensor_shape",
    "t:p": "loss_scale_tensor",
    "t:pct": "kept",
    "t:pcsp": "parameter",
    "t:pd": "scalar",
    "t:pl": "arange",
    "t:ppis": "constant",
    "t:pui": "concat",
    "t:t": "abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh detach erf erfc exp "
    "expm1 floor gelu gelu_tanh gradient is_finite is_nan log log1p logical_not negate relu round "
    "rsqrt sigmoid sign silu sin sinh softplus sqrt square tan tanh trunc",
    "t:tcd": "dropout",
    "t:td": "leaky_relu power scale",
    "t:tdd": "clamp",
    "t:ti": "argmax cast cumsum flip log_softmax logsumexp max max_i32 mean min min_i32 softmax "
    "sum sum_i32 with_batch_axis",
    "t:tibp": "sort",
    "t:tii": "transpose variance",
    "t:till": "slice",
    "t:tilld": "pad",
    "t:tilli": "pad_edges",
    "t:tilll": "slice_step",
    "t:tip": "average_pool max_pool top_k",
    "t:tit": "gather select",
    "t:titd": "normalize_rms",
    "t:tittd": "normalize_layer",
    "t:titti": "scatter scatter_slices",
    "t:til": "roll",
    "t:tll": "adaptive_average_pool adaptive_max_pool",
    "t:tlli": "upsample",
    "t:tlttd": "normalize_groups",
    "t:tlttdpp": "normalize_batch",
    "t:ts": "expand permute reshape",
    "t:tt": "add atan2 bitwise_and bitwise_or bitwise_xor cast_like divide equal floor_divide fmod "
    "greater greater_equal less less_equal logical_and logical_or logical_xor lookup matmul "
    "maximum minimum multiply not_equal raise remainder shift_left shift_right subtract "
    "trunc_divide",
    "t:ttp": "binary_cross_entropy_with_logits convolve convolve_transposed cross_entropy",
    "t:ttt": "where",
    "t:tttp": "attention",
    "u:p": "device_count",
    "v:p": "cancel close scope_end step_begin",
    "v:pb": "set_autocast",
    "v:pc": "scope_begin",
    "v:pppu": "update_parameters",
    "v:ppuppu": "differentiate_all",
    "v:pu": "set_random_key",
    "v:tc": "keep require",
    "v:tpu": "fetch",
    "v:tt": "assign replace set_gradient",
}

_SIGNATURES = {name: letters for letters, names in FUNCTIONS.items() for name in names.split()}


def _struct_type(name: str, fields: str) -> Any:
    pairs = [field.split(":") for field in fields.split()]
    return type(name, (c.Structure,), {"_fields_": [(key, _TYPES[kind]) for key, kind in pairs]})


STRUCT_TYPES = {name: _struct_type(name, fields) for name, fields in STRUCTS.items()}

# The variable lets the tests run the package from the sources, against any build.
_library = c.CDLL(os.environ.get("YOKE_LIBRARY") or str(FOLDER / "lib" / "libyoke.so"))


def function(name: str, tensor_type: type[Handle] = Handle) -> Any:
    """Returns yk_NAME, which releases the GIL while it runs."""
    result, arguments = _SIGNATURES[name].split(":")
    found = _library[f"yk_{name}"]
    found.restype = tensor_type if result == "t" else _TYPES[result]
    found.argtypes = [_TYPES[letter] for letter in arguments]
    return found


def options(struct: str, /, **fields: Any) -> Any:
    """Returns a pointer to a yk_STRUCT with these fields, as YK_OPTIONS does."""
    kind = STRUCT_TYPES[struct]
    return c.pointer(kind(size=c.sizeof(kind), **fields))


def shape(dims: Sequence[int]) -> Shape:
    return Shape(len(dims), tuple(dims[:MAX_RANK]))


def number(value: float) -> float:
    """Returns an option's number, in which a plain 0 would select the default."""
    return float(value) or ZERO


def text(words: str | None) -> bytes | None:
    return None if words is None else words.encode()
