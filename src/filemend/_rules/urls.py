"""URLs: those of local files and of captures, and which of a file's URLs are redundant."""

import ntpath
import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote, unquote_to_bytes

from msgspec import json

from filemend._model.dump_line import room_in
from filemend._model.file import File, Url

_NORMAL_PATH = re.compile(rb"(?:/[^/.][^/]*+)+")
_WINDOWS_PATH = re.compile(rb"[a-zA-Z]:(?:[\\/]|$)|\\\\")
_LONG_PATH_MARK = re.compile(rb"\A\\\\\?\\(UNC)?")
_PATH_AS_IN_A_URL = re.compile(r"(?:/\.?[\w~-][\w.~-]*+)+", re.ASCII)
WAYBACK_PREFIX = "https://web.archive.org/web/"
WEB_SCHEMES = "http://", "https://"
# Those of the URLs that a crawler captures.
CRAWLED_SCHEMES = *WEB_SCHEMES, "ftp://"


def file_url(path: str | bytes) -> Url:
    """The absolute, percent-encoded URL of a path. Links are not followed.

    A relative path starts at the working directory. A name that is not UTF-8 keeps its bytes.
    """
    if isinstance(path, str) and _PATH_AS_IN_A_URL.fullmatch(path):
        return Url(url="file://" + path, rel="file")
    name = os.fsencode(path)
    # Most paths are absolute and normal already, and seeing that is several times quicker.
    if not _NORMAL_PATH.fullmatch(name):
        name = os.path.abspath(name)  # noqa: PTH100 - Path does not drop ".."
    return Url(url="file://" + quote_from_bytes(name), rel="file")


def windows_url(path: bytes) -> Url | None:
    """The URL of a path on a drive or a share of Windows. None for any other path."""
    if not _WINDOWS_PATH.match(path):
        return None
    path = _LONG_PATH_MARK.sub(lambda mark: b"\\" if mark[1] else b"", path, count=1)
    text = quote_from_bytes(ntpath.normpath(path).replace(b"\\", b"/"), safe="/:")
    return Url(url=f"file:{'' if text.startswith('//') else '///'}{text}", rel="file")


def local_path(url: str) -> str | None:
    """The path behind a `file:` URL, or None if the URL names nothing on this machine."""
    if url[:6].lower() != "file:/":
        return None
    path = url[5:]
    if path.startswith("//"):
        host, slash, rest = path[2:].partition("/")
        if not slash or host.lower() not in ("", "localhost"):
            return None
        path = slash + rest
    raw = unquote_to_bytes(path)
    return None if b"\0" in raw else os.fsdecode(raw)


def names_an_api(catalog: str) -> bool:
    return catalog.lower().startswith(WEB_SCHEMES)


_WEB_URL = re.compile(r"(https?)://([^/?#]*@)?(\[[^\]/]*\]|[^/?#:]*)(:\d*)?([/?#].*)?", re.I | re.S)
# Any site may have a folder /web/2019/. Outside the Wayback Machine, only a whole URL after the
# stamp shows that it is a replay.
_WAYBACK_MACHINE = r"(?i:(?:web\.|wayback\.|www\.)?archive\.org)(?::\d+)?/web"
_ARCHIVE_IT = r"(?i:wayback\.archive-it\.org)/[^/]+"
_ON_WAYBACK_HOST = re.compile(rf"(?i:https?)://(?:{_WAYBACK_MACHINE}|{_ARCHIVE_IT})/")
_WAYBACK_URL = re.compile(
    rf"""
    (?P<prefix> (?i:https?):// (?: (?P<machine>{_WAYBACK_MACHINE}) | {_ARCHIVE_IT} | [^/]++/web ) )
    /(?P<stamp>[0-9]{{4,14}}|None)(?P<flag>[a-z]{{2}}_)?
    /(?P<original>(?(machine)|(?i:https?|ftp):/).+)
    """,
    re.S | re.X,
)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_FULL_STAMP = 14
_OLD_LABELS = "social", "repository"
# A crawl may hold one digest, such as that of a login page, under millions of URLs.
MAX_LISTED_URLS = 1000


class WaybackUrl(NamedTuple):
    """The parts of `https://web.archive.org/web/20170922010835id_/http://a.org/`."""

    prefix: str
    stamp: str
    flag: str
    original: str

    @property
    def is_short(self) -> bool:
        return len(self.stamp) < _FULL_STAMP

    @property
    def required_digits(self) -> str:
        """How the stamp of a capture must start to stand in for this URL."""
        return _required_digits(self.stamp)


def parse_wayback(url: str) -> WaybackUrl | None:
    match = _WAYBACK_URL.fullmatch(url)
    return match and WaybackUrl(*(match[part] or "" for part in WaybackUrl._fields))


def labelled(url: str) -> Url:
    """A URL with the `rel` that its address suggests. On a Wayback host, any stamp will do."""
    if url.startswith("file:"):
        return Url(url=url, rel="file")
    is_replay = _ON_WAYBACK_HOST.match(url) or _WAYBACK_URL.fullmatch(url)
    return Url(url=url, rel="webarchive" if is_replay else "web")


def canonical_url(url: str) -> str:
    """Equal for URLs that differ only in http(s), a default port or the host's case."""
    return _canonical(url)[0]


def stands_for(stored: str, pasted: str) -> bool:
    """Whether a URL is the one that a person means, or a capture of that.

    They may differ as for `canonical_url`, and in escapes, a fragment or a last slash.
    """
    capture, wanted = parse_wayback(stored), _as_meant(pasted)
    return wanted in map(_as_meant, [stored, capture.original] if capture else [stored])


def _as_meant(url: str) -> str:
    return canonical_url(unquote(url.partition("#")[0])).rstrip("/")


def tidy_urls(urls: tuple[Url, ...]) -> tuple[Url, ...]:
    """The URLs without redundant ones, and with right labels. The same tuple if tidy already."""
    tidy = urls
    if _may_repeat(tidy):
        tidy = _without_short_stamps(tidy)
        if _may_repeat(tidy):
            tidy = _without_equivalents(tidy)
    for url in tidy:
        if url.rel in _OLD_LABELS:
            tidy = tuple(map(_relabelled, tidy))
            break
    return urls if tidy is urls or tidy == urls else tidy


def tidy_by_row(column: Sequence[tuple[Url, ...]]) -> dict[int, tuple[Url, ...]]:
    """`tidy_urls` of the rows that it changes."""
    return {row: tidy for row, urls in enumerate(column) if (tidy := tidy_urls(urls)) is not urls}


def _may_repeat(urls: tuple[Url, ...]) -> bool:
    """Rules out the commonest cases without parsing anything: one URL, or one and its capture."""
    if len(urls) != 2:
        return len(urls) > 2
    return urls[0].url == urls[1].url or not urls[1].url.endswith(urls[0].url)


def _canonical(url: str) -> tuple[str, tuple[bool, bool]]:
    """The URL's canonical form, and its rank among equivalents, where the lowest is kept."""
    match = _WEB_URL.fullmatch(url)
    if match is None:
        return url, (False, False)
    scheme, user, host, port, rest = match.groups("")
    scheme = scheme.lower()
    own_port = "" if port == _DEFAULT_PORTS[scheme] else port
    return f"http://{user}{host.lower()}{own_port}{rest}", (scheme != "https", bool(port))


def _without_equivalents(urls: tuple[Url, ...]) -> tuple[Url, ...]:
    if len({url.url.count("/") for url in urls}) == len(urls):
        return urls
    best: dict[str, tuple[tuple[bool, bool], int]] = {}
    for position, url in enumerate(urls):
        key, rank = _canonical(url.url)
        if key not in best or rank < best[key][0]:
            best[key] = rank, position
    return tuple(urls[position] for position in sorted(kept for _, kept in best.values()))


def _without_short_stamps(urls: tuple[Url, ...]) -> tuple[Url, ...]:
    captures: list[tuple[str, str]] = []
    short: list[tuple[int, str, str]] = []
    for position, url in enumerate(urls):
        if match := _WAYBACK_URL.fullmatch(url.url):
            stamp, original = match.group("stamp", "original")
            if len(stamp) == _FULL_STAMP:
                captures.append((original, stamp))
            else:
                short.append((position, original, _required_digits(stamp)))
    if not (captures and short):
        return urls
    # Nearly always there is one of each, about the very same original.
    if len(captures) + len(short) > 2 or captures[0][0] != short[0][1]:
        captures = sorted((canonical_url(original), stamp) for original, stamp in captures)
        short = [(at, canonical_url(original), digits) for at, original, digits in short]
    kept: list[Url | None] = list(urls)
    for position, original, digits in short:
        at = bisect_left(captures, (original, digits))
        if (
            at < len(captures)
            and captures[at][0] == original
            and captures[at][1].startswith(digits)
        ):
            kept[position] = None
    return tuple(filter(None, kept))


def _required_digits(stamp: str) -> str:
    return stamp if len(stamp) > len("2017") else ""


def _relabelled(url: Url) -> Url:
    if url.rel == "social":
        return Url(url=url.url, rel="academicsocial")
    if url.rel == "repository" and canonical_url(url.url).startswith(
        ("http://archive.org/download/", "http://www.archive.org/download/")
    ):
        return Url(url=url.url, rel="archive")
    return url


class UrlList:
    """A file's URLs and captures, as the rows of a listing add to them."""

    def __init__(self, file: File, offered: list[Url], *, is_new: bool) -> None:
        self.urls = list(file.urls)
        self.captures = dict.fromkeys(file.captures)
        self._room = room_in(file)
        self._known = {url.url for url in file.urls}
        fresh = [url for url in dict.fromkeys(offered) if url.url not in self._known]
        if fresh and not is_new:
            # A cleanup may have dropped a URL as redundant. Loading it again must not undo that.
            useful = {url.url for url in tidy_urls((*file.urls, *fresh))}
            self._known.update(url.url for url in fresh if url.url not in useful)

    def add(self, urls: tuple[Url, ...], capture: str | None) -> int | None:
        """Says how many of them were new; None if they would pass a limit."""
        fresh = {url.url: url for url in urls if url.url not in self._known}
        captures = [capture] if capture and capture not in self.captures else []
        if not (fresh or captures):
            return 0
        size = len(json.encode([*fresh.values(), *captures]))
        most = max(len(self.urls) + len(fresh) if fresh else 0, len(self.captures) + len(captures))
        if most > MAX_LISTED_URLS or size > self._room:
            return None
        self._room -= size
        self.urls += fresh.values()
        self.captures.update(dict.fromkeys(captures))
        self._known.update(fresh)
        return len(fresh) + len(captures)
