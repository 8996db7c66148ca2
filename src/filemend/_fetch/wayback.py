"""Finds files at a Wayback service: at their own Wayback URLs, and then through its CDX API."""

import re
from base64 import b32encode
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
from msgspec.structs import replace
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from filemend._fetch.dispatcher import Dispatcher, HttpSearch
from filemend._fetch.finder import (
    Expansions,
    Miss,
    SearchResult,
    candidate_captures,
    expanded,
    form_of,
    likeliest_first,
    listed_as,
    main_miss,
    originals,
    short_urls,
    without_equivalents,
)
from filemend._fetch.http_client import HttpReply, HttpRequest
from filemend._formats.cdx import Capture, parse_captures
from filemend._http.transport import parse_target
from filemend._model.credentials import without_credentials
from filemend._model.errors import InputError, UsageError
from filemend._model.file import File
from filemend._model.limits import MAX_CAPTURES_TRIED, MAX_REDIRECTS, MAX_URLS_TRIED
from filemend._model.messages import Notice
from filemend._model.observation import Observation
from filemend._model.outcomes import BLOCKED, NO_CAPTURE, OTHER_CAPTURES, TRANSIENT_ERROR
from filemend._rules.observation_rules import digests_of
from filemend._rules.urls import WAYBACK_PREFIX, WaybackUrl, parse_wayback

_PAGE_ROWS = 1000
_MOST_PAGES = 5
_BLOCKS = re.compile(
    r"(?:Administrative|Robot)AccessControlException|URL has been excluded from the Wayback Machine"
)
_FORBIDDING_STATUSES = (401, 403, 451)
_DOT_SEGMENT = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")

T = TypeVar("T")

# How many replays a file's URL gets among the captures that are listed under its digest, and how
# many a file with a SHA-1 gets among the rest, where only an encoded copy can still be right.
_FEW = 3


class _CdxAnswer(NamedTuple):
    """The captures that the CDX API gave, and what kept it from giving all, if anything."""

    captures: list[Capture]
    failure: Miss | None = None


class _Endpoints(NamedTuple):
    replay: str
    cdx: str


class _Page(NamedTuple):
    captures: list[Capture]
    failure: Miss | None = None
    resume_key: str | None = None
    is_full: bool = False


class WaybackService:
    """`url` is like `https://web.archive.org`, or a collection's: `http://localhost:8080/papers`."""

    def __init__(self, url: str) -> None:
        target = parse_target(url)
        if target is None or "?" in target.path or "@" in urlsplit(url).netloc:
            raise UsageError(
                "A Wayback service is named by a plain http or https URL, such as "
                "https://web.archive.org or http://localhost:8080/COLLECTION."
            )
        root = self.root = f"{target.scheme}://{target.authority}"
        self.url = root + target.path.rstrip("/")
        bare = self.url.removesuffix("/web")
        wayback = _Endpoints(f"{bare}/web", f"{bare}/cdx/search/cdx")
        pywb = _Endpoints(self.url, f"{self.url}/cdx")
        self._is_collection = bare != root
        self._pywb = pywb
        # pywb answers for an index that it cannot read as for one that lacks the URL.
        self.has_answered_as_pywb = False
        self.has_shown_a_capture = False
        # The likelier come first, and the first reply from a CDX API settles which are right.
        self._endpoints = [pywb, wayback] if bare == self.url != root else [wayback, pywb]

    def check(self) -> HttpSearch[None]:
        """Fails for a mistyped collection, whose CDX API would say that it holds nothing."""
        if self._is_collection:
            reply = yield HttpRequest("replay", f"{self.url}/")
            if reply.status == 404 and "Collection not found" in reply.text:
                raise InputError(f"{self.url} is not a collection of that pywb. Check its name.")

    def parse(self, url: str) -> WaybackUrl | None:
        """The parts of a replay URL: this service's, or any in the Wayback Machine's form."""
        prefix = self._endpoints[0].replay + "/"
        if url.startswith(prefix):
            url = WAYBACK_PREFIX + url.removeprefix(prefix)
        return parse_wayback(url)

    def replay_url(self, stamp: str, original: str) -> str | None:
        """Where the capture's own bytes are. None if the URL would lead out of the replay."""
        if _climbs(original):
            try:
                original = parse_url(original).url
            except LocationParseError:
                return None
        return None if _climbs(original) else f"{self._endpoints[0].replay}/{stamp}id_/{original}"

    def captures(self, url: str, sha1: str | None, digits: str = "") -> HttpSearch[_CdxAnswer]:
        """The URL's captures whose stamps start with `digits`.

        Where they fill more than a page, the rest is searched only for the SHA-1, if there is one.
        """
        query = {
            "url": url.partition("#")[0],
            # Without these, a `*` is a wildcard, and pywb answers with similar URLs.
            "matchType": "exact",
            "allowFuzzy": "false",
            "showResumeKey": "true",
            "limit": str(_PAGE_ROWS),
        }
        if digits:
            query |= {"from": digits.ljust(14, "0"), "to": digits.ljust(14, "9")}
        captures: list[Capture] = []
        for _ in range(_MOST_PAGES):
            page = yield from self._page(query)
            captures += page.captures
            if (page.resume_key or page.is_full) and sha1 and "filter" not in query:
                query["filter"] = "digest:" + b32encode(bytes.fromhex(sha1)).decode()
            elif page.resume_key:
                query["resumeKey"] = page.resume_key
            else:
                break
        self.has_shown_a_capture |= bool(captures)
        return _CdxAnswer(list(dict.fromkeys(captures)), page.failure)

    def _page(self, query: dict[str, str]) -> HttpSearch[_Page]:
        candidates = self._endpoints
        for endpoints in candidates:
            reply = yield HttpRequest(
                "cdx", f"{endpoints.cdx}?{urlencode(query, errors='replace')}"
            )
            if reply.status == 404 and "no captures found" in reply.text.lower():
                self.has_answered_as_pywb = True
                return _Page([])
            if reply.status == 200:
                self.has_answered_as_pywb |= endpoints == self._pywb
                self._endpoints = [endpoints]
            if len(candidates) == 1 or not (reply.status == 404 or reply.redirects):
                return _read_page(reply)
        raise InputError(
            f"There is no CDX API at {candidates[0].cdx} or {candidates[1].cdx}. Name the service "
            "by the URL that it has today, and a pywb with its collection."
        )


class WaybackFinder:
    """Every request goes to the one service, whatever host a file's URL or a redirect names."""

    def __init__(
        self, service: WaybackService, dispatcher: Dispatcher, digests: tuple[str, ...] = ()
    ) -> None:
        self._service = service
        self._digests = digests
        self._dispatcher = dispatcher
        self._is_checked = False

    def find(self, files: Sequence[File]) -> Iterator[list[SearchResult]]:
        return self._run(_ReplaySearch(self._service, file, self._digests).run() for file in files)

    def expand_stamps(self, files: Sequence[File]) -> Iterator[list[tuple[File, Expansions]]]:
        return self._run(map(self._expand, files))

    def warn_if_empty(self) -> None:
        """For the end of a run."""
        service = self._service
        if service.has_answered_as_pywb and not service.has_shown_a_capture:
            warning = f"{service.url} had no capture of any URL in this run. If its index was down"
            self._dispatcher.watcher(Notice(message=f"{warning}, run again once it is up."))

    def _run(self, searches: Iterable[HttpSearch[T]]) -> Iterator[list[T]]:
        if reason := self._dispatcher.host(self._service.url).given_up:
            raise InputError(f"{self._service.url} keeps failing ({reason}). Try again later.")
        if not self._is_checked:
            for _ in self._dispatcher.run([self._service.check()]):
                pass
            self._is_checked = True
        yield from self._dispatcher.run(searches)

    def _expand(self, file: File) -> HttpSearch[tuple[File, Expansions]]:
        expansions: Expansions = {}
        for url, short in short_urls(file).items():
            if not digests_of(file):
                expansions[url] = Miss(NO_CAPTURE, "the file has no digest")
                continue
            answer = yield from self._service.captures(
                short.original, file.sha1, short.required_digits
            )
            expansions[url] = expanded(file, short, *answer)
        return file, expansions


class _ReplaySearch:
    def __init__(self, service: WaybackService, file: File, digests: tuple[str, ...]) -> None:
        self._service = service
        self._digests = digests
        self._file = file
        self._replayed: set[str] = set()
        self._seen_digests: set[str] = set()
        self._misses: list[Miss] = []

    def run(self) -> HttpSearch[SearchResult]:
        if found := (yield from self._at_own_urls()) or (yield from self._among_listed()):
            return self._file, found
        if not self._misses:
            return self._file, Miss(NO_CAPTURE, "the file has no URL to look up")
        miss = main_miss(self._misses)
        is_doubtful = self._service.has_answered_as_pywb and miss.outcome != TRANSIENT_ERROR
        return self._file, replace(miss, is_doubtful=is_doubtful)

    def _at_own_urls(self) -> HttpSearch[Observation | None]:
        urls = [url.url for url in self._file.urls]
        urls += (WAYBACK_PREFIX + capture for capture in self._file.captures)
        parsed = map(self._service.parse, urls)
        own = [url for url in parsed if url and url.stamp.isdigit()]
        for url in sorted(own, key=lambda url: url.is_short)[:MAX_URLS_TRIED]:
            if found := (yield from self._replay(url.stamp, url.original)):
                return found
        return None

    def _among_listed(self) -> HttpSearch[Observation | None]:
        file = self._file
        listed: list[Capture] = []
        for url in without_equivalents(self._urls_to_look_up()):
            captures, failure = yield from self._service.captures(url, file.sha1)
            listed += captures
            if found := (yield from self._first(likeliest_first(listed_as(file, captures))[:_FEW])):
                return found
            self._note(url, failure or _listed_miss(file, captures))
        others = candidate_captures(listed, seen=[*self._seen_digests, *digests_of(file)])
        others = [capture for capture in others if capture.is_successful]
        return (yield from self._first(others[: _FEW if file.sha1 else MAX_CAPTURES_TRIED]))

    def _urls_to_look_up(self) -> list[str]:
        """A credential is for its own host, unless a Wayback URL shows that an archive has it."""
        parse = self._service.parse
        archived = {replay.original for url in self._file.urls if (replay := parse(url.url))}
        return [
            url if url in archived else without_credentials(url)
            for url in originals(self._file, parse)
        ]

    def _first(self, captures: Iterable[Capture]) -> HttpSearch[Observation | None]:
        for capture in captures:
            if found := (yield from self._replay(capture.timestamp, capture.url)):
                return found
        return None

    def _replay(self, stamp: str, original: str) -> HttpSearch[Observation | None]:
        """Follows a capture's redirects, both archived ones and those to the nearest capture."""
        chain: list[str] = []
        while url := self._service.replay_url(stamp, original):
            if url in chain or len(chain) > MAX_REDIRECTS:
                self._note(chain[0], Miss(OTHER_CAPTURES, "the redirects do not end"))
                break
            if url in self._replayed:
                break
            chain.append(url)
            self._replayed.add(url)
            reply = yield HttpRequest.for_file(
                self._file, "replay", url, original, digests=self._digests
            )
            if seen := reply.observation:
                self._service.has_shown_a_capture = True
                if form_of(self._file, seen):
                    return seen
                if not reply.failure:
                    self._seen_digests.update(filter(None, (seen.sha1, seen.sha256)))
                    self._seen_digests.update(form.sha1 for form in seen.forms)
            onward = self._service.parse(reply.redirect_from(self._service.root))
            if reply.redirects and onward:
                stamp, original = onward.stamp, onward.original
            elif reply.redirects and reply.archived:
                # pywb leaves the location as the site sent it.
                original = reply.redirect_from(original)
            else:
                self._note(url, _replay_miss(reply))
                break
        return None

    def _note(self, url: str, miss: Miss) -> None:
        self._misses.append(Miss(miss.outcome, f"{without_credentials(url)}: {miss.reason}"))


def _refusal(reply: HttpReply) -> Miss:
    """What it means that the service sent a page of its own instead of what was asked for."""
    if _BLOCKS.search(reply.text) or reply.status in _FORBIDDING_STATUSES:
        return Miss(BLOCKED, "the service refuses access")
    if reply.failure:
        return Miss(TRANSIENT_ERROR, reply.failure.reason) if reply.status else reply.failure
    if reply.status == 200:
        return Miss(TRANSIENT_ERROR, "the service sent a page of its own")
    return Miss(NO_CAPTURE, "not archived" if reply.status == 404 else f"HTTP {reply.status}")


def _climbs(original: str) -> bool:
    return bool(_DOT_SEGMENT.search(unquote("/" + original.partition("?")[0])))


def _read_page(reply: HttpReply) -> _Page:
    # This is how pywb says that it cannot reach its own index server.
    has_failed = reply.status == 400 and reply.text.startswith("Error: ")
    if reply.status == 404 or reply.redirects or has_failed:
        return _Page([], Miss(TRANSIENT_ERROR, f"the CDX API answers HTTP {reply.status}"))
    if reply.status != 200 or reply.failure:
        return _Page([], _refusal(reply))
    lines, key = _lines(reply.text), None
    if len(lines) > 1 and not lines[-2].strip() and " " not in lines[-1].strip():
        key = lines.pop().strip()
    captures = [row for row in parse_captures(lines) if isinstance(row, Capture)]
    if not captures and any(line.strip() and not line.startswith("urlkey") for line in lines):
        return _Page([], _refusal(reply))
    return _Page(captures, None, key, len(lines) >= _PAGE_ROWS)


def _lines(text: str) -> list[str]:
    """The rows as lines of text, which is what was asked for, even if they came as JSON."""
    try:
        return [" ".join(row) for row in msgspec.json.decode(text, type=list[list[str]])]
    except msgspec.DecodeError:
        return text.rstrip().split("\n")


def _replay_miss(reply: HttpReply) -> Miss:
    if not reply.archived:
        return _refusal(reply)
    if reply.status == 200:
        return reply.failure or Miss(OTHER_CAPTURES, "the capture has other bytes")
    return reply.failure or Miss(OTHER_CAPTURES, f"the capture is of an HTTP {reply.status}")


def _listed_miss(file: File, captures: list[Capture]) -> Miss:
    if listed_as(file, captures):
        return Miss(OTHER_CAPTURES, "a capture is listed with the digest, but is not replayed so")
    if captures:
        return Miss(OTHER_CAPTURES, "no capture is listed with the file's digest")
    return Miss(NO_CAPTURE, "no capture is listed")
