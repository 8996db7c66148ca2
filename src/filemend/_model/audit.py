"""What a comparison of some sources with the catalog comes to."""

from typing import Literal

from msgspec import Struct

from filemend._model.job import Job

Verdict = Literal["changed", "missing", "moved", "new", "unreadable"]

# The outcomes that are no finding: the bytes are the file's, or it has no digest to tell by.
INTACT = "intact"
UNVERIFIED = "unverified"


class Finding(Struct, frozen=True, gc=False, omit_defaults=True):
    """One place at which the sources and the catalog differ."""

    verdict: Verdict
    # An absolute path or a URL. For a moved file, where it is now.
    path: str
    # The file of the catalog that this is about, if there is one.
    ident: str | None = None
    # Where a moved file was.
    old_path: str | None = None
    # Where a capture lies in its archive.
    member: str | None = None
    offset: int | None = None
    reason: str | None = None


class Audit(Struct, frozen=True):
    # `total` and each outcome seen.
    counts: dict[str, int]
    # The job that recorded the new and moved locations, if one was asked for.
    job: Job | None = None

    @property
    def passed(self) -> bool:
        """Whether some bytes were verified, and nothing was found."""
        return self.counts.keys() - {"total", UNVERIFIED} == {INTACT}
