"""Look-up keys: a 32-bit hash of a value and then a file's 31-bit id, in one integer.

They travel and wait packed, as little-endian 64-bit integers. NumPy is imported only to write
them, so that a look-up starts without it.
"""

import sys
from array import array
from collections.abc import Iterable

from filemend._model.digests import scatter, scatter_one

KEY_BYTES = 8
FILE_BITS = 31
MAX_FILE_ID = (1 << FILE_BITS) - 1

_PACKED = "<i8"


def stem_of(value: str) -> int:
    """The lowest key that a value can have."""
    return scatter_one(value) << FILE_BITS


def stems_of(values: Iterable[str]) -> list[int]:
    """`stem_of` each, in order."""
    return [hash << FILE_BITS for hash in sorted(scatter(values))]


def keys_of(values: Iterable[str], file_ids: Iterable[int]) -> bytes:
    import numpy

    keys = numpy.fromiter(scatter(values), _PACKED)
    keys <<= FILE_BITS
    keys |= numpy.fromiter(file_ids, _PACKED, len(keys))
    return keys.tobytes()


def renumbered(packed: bytes, offset: int) -> bytes:
    """The keys with an offset added to each file's id."""
    import numpy

    keys = numpy.frombuffer(packed, _PACKED).copy()
    keys += offset
    return keys.tobytes()


def in_order(packed: bytes) -> bytes:
    import numpy

    return numpy.sort(numpy.frombuffer(packed, _PACKED)).tobytes()


def unpacked(packed: bytes) -> "array[int]":
    keys = array("q", packed)
    if sys.byteorder == "big":
        keys.byteswap()
    return keys
