"""Inputs that are gone once they have been read."""

import re
from pathlib import Path

STANDARD_INPUT = "-"

_DESCRIPTOR = re.compile(r"/(?:dev|proc/\w+)/fd/")


def is_read_once(name: str) -> bool:
    """Whether it names a pipe or a descriptor, which another process would not find again."""
    is_descriptor = name in (STANDARD_INPUT, "/dev/stdin") or _DESCRIPTOR.match(name)
    return bool(is_descriptor) or Path(name).is_fifo()
