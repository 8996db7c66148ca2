"""What can be wrong with bytes."""

from msgspec import Struct


class DamageError(Exception):
    """Bytes are not what their format demands. The message is a clause that says how."""


class CutError(DamageError):
    """Bytes end before their format says that they do."""


class Damage(Struct, frozen=True):
    """A record, or with no offset a whole file, that could not be read as it should be."""

    source: str
    offset: int | None
    cause: str
    # The archive's name within a WACZ.
    member: str | None = None

    def __str__(self) -> str:
        member = f", {self.member}" if self.member else ""
        offset = "" if self.offset is None else f", offset {self.offset}"
        return f"{self.source}{member}{offset}: {self.cause}."


def unreadable(
    source: str, error: OSError, offset: int | None = None, member: str | None = None
) -> Damage:
    return Damage(source, offset, f"cannot be read ({cause_of(error)})", member)


def cause_of(error: OSError) -> str:
    return error.strerror or str(error)
