"""The bare row by which a worker checks one location: where in the tuple each value is."""

from typing import Any, Final

Row = tuple[Any, ...]
# Those of a file, in the order of `ALGORITHMS`.
HeldDigests = tuple[str | None, ...]

# A name and a link are bytes, and a time is in microseconds.
FOLDER, NUMBER, NAME, STATE, SIZE, MODIFIED, INODE, LINK = range(8)
# A quick audit goes without these. There is a SHA-256 only if all digests have been confirmed.
UID, GID, MODE, SHA256, FILE, VERSION = range(8, 14)

# The states: a plain file or a record in an archive that is due, and either if it is not.
DUE_FILE: Final = 0
DUE_RECORD: Final = 1
NOT_DUE: Final = 2
