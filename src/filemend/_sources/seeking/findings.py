"""What a search for a file's bytes comes to, and the interface of those who search."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from filemend._model.file import File
from filemend._model.observation import Form, Observation

NO_CAPTURE = "no-capture"
OTHER_CAPTURES = "other-captures"
BLOCKED = "blocked"
DAMAGED = "damaged"
PASSING_ERROR = "passing-error"

# Where a file missed in several ways, the one that leaves the most hope is its outcome.
_BY_HOPE = (PASSING_ERROR, DAMAGED, BLOCKED, OTHER_CAPTURES, NO_CAPTURE)


class Miss(Struct, frozen=True):
    """Why a file's bytes were not found: one of the outcomes above, and the details."""

    outcome: str
    reason: str


Finding = tuple[File, Observation | Miss]


class Seeker(Protocol):
    def seek(self, files: Sequence[File]) -> Iterator[list[Finding]]:
        """Exactly one finding for each file, in the order in which they turn up.

        A list comes about once a second while the network is slow, even if it is empty, so that
        the caller can commit what it has.
        """


def is_of(observation: Observation, file: File) -> bool:
    """Whether some form of the observed bytes has a digest that the file holds."""
    held = set(digests_of(file))
    forms: list[Observation | Form] = [observation, *observation.forms]
    return any(held.intersection((form.sha1, form.md5, form.sha256)) for form in forms)


def digests_of(file: File) -> list[str]:
    return [digest for digest in (file.sha1, file.sha256, file.md5) if digest]


def most_hopeful(misses: Iterable[Miss]) -> Miss:
    """The miss that stands for all of them. There must be at least one."""
    return min(misses, key=lambda miss: _BY_HOPE.index(miss.outcome))


class InTurn:
    """Several seekers as one: each gets the files that those before it have not found."""

    def __init__(self, seekers: Sequence[Seeker]) -> None:
        self._seekers = seekers

    def seek(self, files: Sequence[File]) -> Iterator[list[Finding]]:
        misses: dict[str, list[Miss]] = {file.ident: [] for file in files}
        for seeker in self._seekers:
            sought, files = files, []
            for findings in seeker.seek(sought) if sought else ():
                settled: list[Finding] = []
                for file, result in findings:
                    if not isinstance(result, Miss):
                        settled.append((file, result))
                        continue
                    misses[file.ident].append(result)
                    if seeker is self._seekers[-1]:
                        settled.append((file, most_hopeful(misses[file.ident])))
                    else:
                        files.append(file)
                yield settled
