"""The package's exceptions, and finding the user's line for their messages."""

import inspect
from pathlib import Path

import torch

_LIBRARY_FOLDERS = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parent}/")


class Error(RuntimeError):
    """Yoke refused a call, or a device failed."""

    op: str | None = None  # the innermost of PyTorch's ops that was running

    def locate(self, op: str) -> None:
        """Starts the message with the op and the script's line, unless it has them."""
        if self.op is None:
            self.op = op
            self.args = (f"{op} at {users_line()}: {self}",)


class UnsupportedError(Error, NotImplementedError):
    """The script does something whose meaning Yoke cannot keep."""


class Notice(UserWarning):
    """A notice from the library, such as that a run falls back to a CPU driver."""


def users_line() -> str:
    """Returns the innermost place in the call stack that is neither in PyTorch nor in Yoke."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"
