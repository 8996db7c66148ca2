"""What the finders share: their interfaces and results, and which URLs and captures to try."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from filemend._formats.cdx import Capture
from filemend._model.digests import EMPTY_SHA1
from filemend._model.file import File
from filemend._model.limits import MAX_URLS_TRIED
from filemend._model.observation import Observation
from filemend._model.outcomes import BLOCKED, DAMAGED, NO_CAPTURE, OTHER_CAPTURES, TRANSIENT_ERROR
from filemend._rules.observation_rules import digests_of, forms_of, identifies
from filemend._rules.urls import WaybackUrl, canonical_url, parse_wayback, tidy_urls

# Where a file missed in several ways, the first of these that applies is its outcome.
_PRECEDENCE = (TRANSIENT_ERROR, DAMAGED, BLOCKED, OTHER_CAPTURES, NO_CAPTURE)


class Miss(Struct, frozen=True):
    """Why a file's bytes were not found: an outcome, and the details."""

    outcome: str
    reason: str
    # The source would have said the same if it had failed.
    is_doubtful: bool = False


SearchResult = tuple[File, Observation | Miss]


# For each of a file's short URLs: the same URL with all 14 digits, or why there is none.
Expansions = dict[str, str | Miss]


class Finder(Protocol):
    def find(self, files: Sequence[File]) -> Iterator[list[SearchResult]]:
        """Exactly one result for each file, in the order in which they turn up.

        A list comes about once a second while the network is slow, even if it is empty, so that
        the caller can commit what it has.
        """


class StampFinder(Protocol):
    def expand_stamps(self, files: Sequence[File]) -> Iterator[list[tuple[File, Expansions]]]:
        """Exactly one result for each file, in lists as `Finder.find` gives them."""


class ChainedStampFinder:
    """Several finders as one: each gets the URLs that those before it could not expand."""

    def __init__(self, finders: Sequence[StampFinder]) -> None:
        self._finders = finders

    def expand_stamps(self, files: Sequence[File]) -> Iterator[list[tuple[File, Expansions]]]:
        results: dict[str, tuple[File, Expansions]] = {file.ident: (file, {}) for file in files}
        for finder in self._finders:
            asked, files = files, []
            for batch in finder.expand_stamps(asked) if asked else ():
                settled = []
                for file, expansions in batch:
                    known = results[file.ident][1]
                    for url, result in expansions.items():
                        earlier = known.get(url)
                        if isinstance(result, Miss) and isinstance(earlier, Miss):
                            result = main_miss([earlier, result])
                        known[url] = result
                    rest = tuple(url for url in file.urls if isinstance(known.get(url.url), Miss))
                    if rest and finder is not self._finders[-1]:
                        files.append(replace(file, urls=rest))
                    else:
                        settled.append(results[file.ident])
                yield settled


def form_of(file: File, observation: Observation) -> Observation | None:
    """The form of the observed bytes whose digest the file holds, if there is one."""
    return next((form for form in forms_of(observation) if identifies(form, file)), None)


def main_miss(misses: Iterable[Miss]) -> Miss:
    """The miss that stands for all of them. There must be at least one."""
    return min(misses, key=lambda miss: _PRECEDENCE.index(miss.outcome))


def originals(file: File, parse: Callable[[str], WaybackUrl | None] = parse_wayback) -> list[str]:
    """The file's own URLs and then those of its captures and Wayback URLs, without repeats."""
    own, archived = [], [capture.partition("/")[2] for capture in file.captures]
    for url in file.urls:
        if wayback := parse(url.url):
            archived.append(wayback.original)
        elif url.rel != "webarchive" and not url.url.startswith("file:"):
            own.append(url.url)
    return list(dict.fromkeys(own + archived))[:MAX_URLS_TRIED]


def without_equivalents(urls: list[str]) -> list[str]:
    """One URL for each set of equivalent URLs, as archives file them together."""
    first: dict[str, str] = {}
    for url in urls:
        first.setdefault(canonical_url(url), url)
    return list(first.values())


def candidate_captures(captures: Iterable[Capture], seen: Iterable[str] = ()) -> list[Capture]:
    """One capture for each body that is not among the digests seen, the likeliest first.

    Any of them may be the file, whatever its digest: an index may list the encoded form's, or use
    another algorithm than the catalog does.
    """
    known = {EMPTY_SHA1, *seen}
    chosen = []
    for capture in likeliest_first(captures):
        is_redirect = capture.status is not None and 300 <= capture.status < 400
        if capture.digest not in known and not is_redirect:
            chosen.append(capture)
            known.update(filter(None, [capture.digest]))
    return chosen


def likeliest_first(captures: Iterable[Capture]) -> list[Capture]:
    """Successful captures before errors, and originals before revisits; otherwise in order."""
    return sorted(captures, key=lambda capture: (not capture.is_successful, capture.is_revisit))


def listed_as(file: File, captures: Iterable[Capture]) -> list[Capture]:
    """The captures that are listed under one of the file's digests."""
    held = digests_of(file)
    return [capture for capture in captures if capture.digest in held]


def short_urls(file: File) -> dict[str, WaybackUrl]:
    """The file's Wayback URLs that have a short stamp and no sibling to replace them."""
    parsed = ((url.url, parse_wayback(url.url)) for url in tidy_urls(file.urls))
    short = [(url, wayback) for url, wayback in parsed if wayback and wayback.is_short]
    return dict(short[:MAX_URLS_TRIED])


def expanded(
    file: File, short: WaybackUrl, captures: Iterable[Capture], failure: Miss | None = None
) -> str | Miss:
    """The URL of the earliest capture of that original which has the file's digest and fits.

    A year is only a placeholder, so any capture fits it, but one from that year is preferred.
    """
    original = canonical_url(short.original)
    own = [capture for capture in captures if canonical_url(capture.url) == original]
    whole = (short._replace(stamp=capture.timestamp) for capture in listed_as(file, own))
    fitting = [
        url for url in whole if not url.is_short and url.stamp.startswith(short.required_digits)
    ]
    if fitting:
        best = min(fitting, key=lambda url: (not url.stamp.startswith(short.stamp), url.stamp))
        return f"{best.prefix}/{best.stamp}{best.flag}/{best.original}"
    if own:
        miss = Miss(OTHER_CAPTURES, f"no capture of {short.original} has that time and digest")
    else:
        miss = Miss(NO_CAPTURE, f"no capture of {short.original} is listed for that time")
    return main_miss(filter(None, (failure, miss)))
