"""The state of a collection's fixity, and the verdict on it."""

from typing import Literal

from msgspec import Struct

ProblemKind = Literal["no-volume", "unfinished", "findings", "offline", "overdue", "copies"]


class OpenFindings(Struct, frozen=True, kw_only=True):
    count: int = 0
    # The first failing check of the oldest. A mirror's difference comes of no check, and has none.
    since: str | None = None

    def __add__(self, other: "OpenFindings") -> "OpenFindings":
        since = min(filter(None, (self.since, other.since)), default=None)
        return OpenFindings(count=self.count + other.count, since=since)


class Problem(Struct, frozen=True, kw_only=True):
    kind: ProblemKind
    # A clause, such as `the volume nas is offline`, and sentences that say what to do.
    summary: str
    advice: str


class VolumeHealth(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["online", "offline"]
    # Why it is offline.
    reason: str | None
    is_removable: bool
    # The name of its original, and the paths at which it lags behind that.
    mirror_of: str | None
    behind: int


class Health(Struct, frozen=True, kw_only=True):
    """Times are RFC 3339, in UTC. A count is None where it was not made."""

    is_well: bool
    # One line for a monitor.
    verdict: str
    problems: list[Problem]
    volumes: list[VolumeHealth]
    findings: OpenFindings
    # Of the locations that have a path. Those never checked are overdue too.
    oldest_check: str | None
    never_checked: int | None
    overdue: int | None
    # The files with fewer copies than were asked for, or else than two.
    too_few_copies: int | None
