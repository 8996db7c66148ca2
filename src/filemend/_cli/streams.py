"""The standard streams, made to fail clearly when they are closed or their disk is full."""

import io
import os
import sys
from typing import Any

from filemend._model.errors import FilemendError


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise FilemendError(
                f"Cannot write to standard output: {error.strerror}. The output is incomplete."
            ) from error


def prepare() -> None:
    _replace_closed()
    # Always with a buffer: without one, a write that a full disk cuts short passes for a whole one.
    old = sys.stdout
    by_line = bool(old.line_buffering or getattr(old, "write_through", False))
    buffer = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
    sys.stdout = io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=by_line)


def abandon_output() -> None:
    """Keeps Python from failing once more as it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except (FilemendError, OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _replace_closed() -> None:
    """Python makes None of a closed stream. Instead, data fails as in other tools; messages go."""
    streams = ("stdin", os.O_WRONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_RDWR, "w")
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, closefd=False))
