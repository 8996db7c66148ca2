"""Settings for a process of our own that handles large batches. A library call leaves them be."""

import ctypes
import gc
from contextlib import suppress

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
# The options of glibc's `mallopt`, and their values.
_M_TRIM_THRESHOLD, _FREE_BYTES_TO_KEEP = -1, 96 << 20
_M_MMAP_THRESHOLD, _LARGEST_BLOCK_TO_REUSE = -3, 32 << 20


def tune_for_batches() -> None:
    # Batches are many small objects without cycles; collecting after every 700 doubles their cost.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # Memory that goes back to the system after each batch must be faulted in for the next.
    with suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _FREE_BYTES_TO_KEEP)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK_TO_REUSE)
