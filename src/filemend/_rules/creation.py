"""What a listing adds to a catalog: one file for each digest, and new URLs for a known one."""

from collections.abc import Collection

from msgspec.structs import replace

from filemend._model.file import File, Url
from filemend._model.observation import Observation
from filemend._rules.urls import tidy_urls

# A crawl may hold one digest, such as that of a login page, under millions of URLs.
MAX_LISTED_URLS = 1000


def flaw_against_loading(seen: Observation) -> str | None:
    """Why the row is no file to add. An empty or cut file in a folder is a file all the same."""
    in_folder = seen.place is not None and seen.place.offset is None
    return seen.flaw if seen.flaw == "damaged" or not in_folder else None


def relocated(file: File, old: Collection[str], new: Url) -> File:
    """The file with a new URL where the first of the old ones was, and without the others."""
    urls = list(file.urls)
    at = next((at for at, url in enumerate(urls) if url.url in old), len(urls))
    added = [] if any(url.url == new.url for url in urls) else [new]
    return replace(file, urls=(*urls[:at], *added, *(u for u in urls[at:] if u.url not in old)))


class UrlList:
    """A file's URLs, as the rows of a listing add to them."""

    def __init__(self, file: File, offered: list[Url], *, is_new: bool) -> None:
        self.urls = list(file.urls)
        self._known = {url.url for url in file.urls}
        fresh = [url for url in dict.fromkeys(offered) if url.url not in self._known]
        if fresh and not is_new:
            # A cleanup may have dropped a URL as redundant. Loading it again must not undo that.
            useful = {url.url for url in tidy_urls((*file.urls, *fresh))}
            self._known.update(url.url for url in fresh if url.url not in useful)

    def add(self, urls: tuple[Url, ...]) -> int | None:
        """Says how many of the URLs were new; None if they would pass the limit."""
        fresh = {url.url: url for url in urls if url.url not in self._known}
        if fresh and len(self.urls) + len(fresh) > MAX_LISTED_URLS:
            return None
        self.urls += fresh.values()
        self._known.update(fresh)
        return len(fresh)
