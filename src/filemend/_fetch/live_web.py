"""Finds files at their URLs on the live web."""

from collections.abc import Iterator, Sequence

from filemend._fetch.dispatcher import Dispatcher, HttpSearch
from filemend._fetch.finder import Miss, SearchResult, form_of, main_miss, originals
from filemend._fetch.http_client import AddressGuard, HttpReply, HttpRequest
from filemend._http.transport import parse_target
from filemend._model.credentials import without_credentials
from filemend._model.file import File
from filemend._model.limits import MAX_REDIRECTS
from filemend._model.observation import Observation
from filemend._model.outcomes import BLOCKED, NO_CAPTURE, OTHER_CAPTURES

_FORBIDDING_STATUSES = (401, 402, 403, 407, 451)


class LiveFinder:
    """Each hop of a redirect is a request of its own, so it is paced and guarded like the first."""

    def __init__(
        self, dispatcher: Dispatcher, guard: AddressGuard, digests: tuple[str, ...] = ()
    ) -> None:
        self._dispatcher = dispatcher
        self._guard = guard
        self._digests = digests

    def find(self, files: Sequence[File]) -> Iterator[list[SearchResult]]:
        return self._dispatcher.run(map(self._search, files))

    def _search(self, file: File) -> HttpSearch[SearchResult]:
        urls = originals(file)
        misses = []
        # A URL that cannot be fetched is the outcome only where the file has no other.
        for url in [url for url in urls if parse_target(url)] or urls[:1]:
            result = yield from self._follow(file, url)
            if isinstance(result, Observation):
                return file, result
            misses.append(result)
        return file, main_miss([*misses, Miss(NO_CAPTURE, "the file has no URL on the web")])

    def _follow(self, file: File, url: str) -> HttpSearch[Observation | Miss]:
        visited: list[str] = []
        while url not in visited and len(visited) <= MAX_REDIRECTS:
            visited.append(url)
            reply = yield HttpRequest.for_file(
                file, "live", url, guard=self._guard, digests=self._digests
            )
            if reply.observation and form_of(file, reply.observation):
                return reply.observation
            if not reply.redirects:
                miss = _miss(reply)
                return Miss(miss.outcome, f"{without_credentials(url)}: {miss.reason}")
            url = reply.redirect_from(url)
        return Miss(NO_CAPTURE, f"{without_credentials(visited[0])}: the redirects do not end")


def _miss(reply: HttpReply) -> Miss:
    if reply.failure:
        return reply.failure
    # For an http:// URL, a proxy's own refusal cannot be told from the site's.
    if reply.status in _FORBIDDING_STATUSES:
        return Miss(BLOCKED, f"HTTP {reply.status}")
    if reply.status and 200 <= reply.status < 300:
        return Miss(OTHER_CAPTURES, "it serves other bytes")
    return Miss(NO_CAPTURE, f"HTTP {reply.status}")
