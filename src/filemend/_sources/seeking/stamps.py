"""Finding the whole stamp of a Wayback URL that has only its first digits."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from filemend._listings.cdx import Capture
from filemend._model.file import File
from filemend._model.limits import MAX_URLS_SOUGHT
from filemend._rules.urls import WaybackUrl, parse_wayback, tidy_urls, twin_key
from filemend._sources.seeking.captures import listed_as
from filemend._sources.seeking.findings import NO_CAPTURE, OTHER_CAPTURES, Miss, most_hopeful

# For each of a file's short URLs: the same URL with all 14 digits, or why there is none.
Expansions = dict[str, str | Miss]


class StampFinder(Protocol):
    def expand_stamps(self, files: Sequence[File]) -> Iterator[list[tuple[File, Expansions]]]:
        """Exactly one result for each file, in lists as `Seeker.seek` gives them."""


def short_urls(file: File) -> dict[str, WaybackUrl]:
    """The file's Wayback URLs that have a short stamp and no sibling to replace them."""
    parsed = ((url.url, parse_wayback(url.url)) for url in tidy_urls(file.urls))
    short = [(url, wayback) for url, wayback in parsed if wayback and wayback.is_short]
    return dict(short[:MAX_URLS_SOUGHT])


def expanded(
    file: File, short: WaybackUrl, captures: Iterable[Capture], trouble: Miss | None = None
) -> str | Miss:
    """The URL of the earliest capture of that original which has the file's digest and fits.

    A year is only a placeholder, so any capture fits it, but one from that year is preferred.
    """
    original = twin_key(short.original)
    own = [capture for capture in captures if twin_key(capture.url) == original]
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
    return most_hopeful(filter(None, (trouble, miss)))
