"""What `repair` gives, and what it leaves beside a file."""

import os
from collections.abc import Iterator
from itertools import count
from typing import Literal

from msgspec import Struct

from filemend._model.location import Location

RepairOutcome = Literal[
    "restored", "intact", "edited", "differs", "no-good-copy", "refused", "failed", "offline"
]

# The endings of the names that it leaves beside a file. No walk of a folder lists them.
SET_ASIDE = ".filemend-damaged"
UNFINISHED = ".filemend-partial"
# Leaves room for a dot, a number and the ending, within the usual 255 bytes.
_LONGEST_STEM = 200


def names_aside(name: str) -> Iterator[str]:
    """For the bytes that a file or an object had before. The first that is free is used."""
    stem = os.fsencode(name)[:_LONGEST_STEM].decode(errors="ignore")
    return (f".{stem}.{number}{SET_ASIDE}" for number in count(1))


class Repair(Struct, frozen=True, gc=False, kw_only=True):
    """In a dry run, `restored` means that a good copy was found and nothing stands in the way."""

    outcome: RepairOutcome
    # As it was before, with the result of the check that called for the repair. For `offline`
    # it has only the volume's name and address, and `ident` is empty.
    location: Location
    ident: str
    # The copy that it was restored from.
    source: Location | None = None
    # The path that the damaged bytes have now.
    set_aside: str | None = None
    reason: str | None = None

    @property
    def is_settled(self) -> bool:
        return self.outcome in ("restored", "intact")

    def __str__(self) -> str:
        """What there is to say besides the outcome and the location."""
        if self.source is None:
            return self.reason or ""
        aside = (
            f"; the damaged bytes are in {Location(path=self.set_aside)}" if self.set_aside else ""
        )
        return f"from {self.source}{aside}{f'; {self.reason}' if self.reason else ''}"
