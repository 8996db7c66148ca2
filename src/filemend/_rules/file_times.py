"""Whether a modification time is a known one, as an archive, a disk or a share may give it back."""

from datetime import UTC, datetime, timedelta

from filemend._model.location import Location
from filemend._rules.object_urls import is_object_url

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = 1_000_000
_MINUTE = 60 * _SECOND
# exFAT keeps hundredths of a second, tar seconds, and FAT every other second.
_UNITS = 2 * _SECOND, _SECOND, 10_000, 1_000
# In minutes, what keeps local time may be off by whole hours, or by one of the other zones.
_SHIFTS = frozenset({*range(0, 14 * 60 + 1, 60), 150, 210, 270, 330, 345, 390, 570, 630})


def is_same_time(known: str | int | None, found: str | int | None) -> bool:
    """Whether `found` is `known`, rounded down or up, or in another zone, or both.

    Each is in RFC 3339, or in microseconds. A time that is not known is like no other.
    """
    if known is None or found is None:
        return False
    if known == found:
        return True
    time = _microseconds(found)
    minutes, rest = divmod(time - _microseconds(known) + _MINUTE // 2, _MINUTE)
    off = rest - _MINUTE // 2
    # Rounding up to 100 ns may reach the next microsecond.
    is_rounded = off in (0, 1) or any(not time % unit and abs(off) < unit for unit in _UNITS)
    return is_rounded and abs(minutes) in _SHIFTS


def has_kept_its_time(location: Location, found: str) -> bool:
    """Nothing rounds or shifts an object's time, so there any other second is another write."""
    if location.modified and is_object_url(location.path):
        return _microseconds(location.modified) // _SECOND == _microseconds(found) // _SECOND
    return is_same_time(location.modified, found)


def could_hide_a_write(modified: str, read: str) -> bool:
    """Whether a file could have been written to after it was read, and kept this coarse time."""
    time = _microseconds(modified)
    # A load reads a file some time before it commits.
    return not time % _SECOND and abs(_microseconds(read) - time) < 2 * max(_UNITS)


def _microseconds(time: str | int) -> int:
    if isinstance(time, int):
        return time
    return (datetime.fromisoformat(time) - _EPOCH) // _MICROSECOND
