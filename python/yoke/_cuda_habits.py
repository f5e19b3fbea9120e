"""Makes the habits of CUDA scripts work, or fail with the edit that they need."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ._errors import UnsupportedError, users_line
from ._session import session

NO_CUDA = (
    'remove .cuda() and .to("cuda"), or set the script\'s device to "cpu". yoke.prepare puts the '
    "model on the devices, and the inputs stay plain CPU tensors"
)


def _wrap_autocast() -> None:
    original = torch.autocast.__init__

    @functools.wraps(original)
    def initialise(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if device_type == "cuda" and (session.is_open or not torch.cuda.is_available()):
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        original(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = initialise


def _wrap_grad_scaler() -> None:
    original = torch.amp.GradScaler.__init__

    @functools.wraps(original)
    def initialise(self: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
        lacks_cuda = device == "cuda" and not torch.cuda.is_available()
        original(self, "cpu" if lacks_cuda else device, *args, **kwargs)

    torch.amp.GradScaler.__init__ = initialise


def _wrap_cuda_start() -> None:
    original = torch.cuda._lazy_init

    @functools.wraps(original)
    def start() -> None:
        try:
            original()
        except (AssertionError, RuntimeError) as failure:
            raise UnsupportedError(f"{users_line()}: CUDA is not available; {NO_CUDA}") from failure

    torch.cuda._lazy_init = start


def install() -> None:
    """Without CUDA, PyTorch would turn autocast("cuda") and GradScaler() off, and train in f32."""
    _wrap_autocast()
    _wrap_grad_scaler()
    _wrap_cuda_start()
