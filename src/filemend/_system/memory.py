"""Settings for a process of our own that handles large batches. A library call leaves them be.

Memory that goes back to the system after one batch must be faulted in again for the next, which
costs a tenth of a job's time. So both allocators are made to keep some.
"""

import ctypes
import gc
from contextlib import suppress
from functools import cache

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
# The options of glibc's `mallopt`, and their values.
_M_TRIM_THRESHOLD, _FREE_BYTES_TO_KEEP = -1, 96 << 20
_M_MMAP_THRESHOLD, _LARGEST_BLOCK_TO_REUSE = -3, 32 << 20
_ARENA_BYTES, _ARENAS_TO_KEEP, _PIN_BYTES = 1 << 20, 24, 400


def tune_for_batches() -> None:
    # Batches are many small objects without cycles; collecting after every 700 doubles their cost.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    with suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _FREE_BYTES_TO_KEEP)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK_TO_REUSE)


@cache
def keep_arenas() -> list[bytes]:
    """Python gives back an arena of small objects once it is empty. These few prevent that."""
    in_each = _ARENA_BYTES // _PIN_BYTES
    filling = [bytes(_PIN_BYTES) for _ in range(_ARENAS_TO_KEEP * in_each)]
    return filling[:: in_each // 2]
