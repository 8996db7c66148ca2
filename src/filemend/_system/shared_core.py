"""Keeps threads that take short turns at the GIL on one core.

Spread over several, they wake each other across cores at every system call. For small files, that
costs more processor time than reading and hashing them.
"""

import ctypes
import os
import sys
import threading
from contextlib import suppress


class SharedCore(threading.local):
    """The core that its maker runs on.

    It is only for short-lived threads, which the system cannot move off it if it gets busy.
    """

    _has_joined = False

    def __init__(self, core: int, all_cores: set[int]) -> None:
        self._core, self._all_cores = core, all_cores

    @classmethod
    def here(cls) -> "SharedCore | None":
        """None on a system that does not let a thread choose."""
        if sys.platform != "linux" or (core := _LIBC.sched_getcpu()) < 0:
            return None
        return cls(core, os.sched_getaffinity(0))

    def share(self, joins: bool) -> None:
        """The calling thread joins the core, or is free again. A refusal only costs time."""
        if joins != self._has_joined:
            self._has_joined = joins
            with suppress(OSError):
                os.sched_setaffinity(0, {self._core} if joins else self._all_cores)


_LIBC = ctypes.CDLL(None)
