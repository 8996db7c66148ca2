"""Reads a file on a web server by ranges, or from its start where the server ignores ranges."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from urllib3 import BaseHTTPResponse

from filemend._http.policy import is_transient, proxy_for, reason_to_withhold, retry_after
from filemend._http.retries import GivenUpError, TransientError
from filemend._http.transport import (
    NETWORK_ERRORS,
    REDIRECT_STATUSES,
    HttpTarget,
    Transport,
    basic_credentials,
    describe,
    discard,
    is_unreachable,
    location_of,
    parse_target,
    redirected,
    untrusted_certificate,
)
from filemend._model.credentials import without_credentials
from filemend._model.limits import MAX_REDIRECTS
from filemend._model.observation import FileAccess
from filemend._sources.blobs import CHUNK_BYTES, RemoteBlob, version_number
from filemend._sources.damage import ChangedError
from filemend._sources.storage.web_session import WebSession

T = TypeVar("T")

_WHOLE, _PARTIAL, _CONDITION_FAILED, _PAST_THE_END = 200, 206, 412, 416
_ERRORS = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError}
_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,19})-(\d{1,19})/(?:(\d{1,19})|\*)", re.IGNORECASE)
_CONNECTIONS_PER_HOST = 16

_transport = lru_cache(64)(Transport)


class WebFileState(NamedTuple):
    # None if the server does not tell.
    size: int | None
    # The ETag, or else the time of the last change.
    validator: str | None
    has_ranges: bool


class WebFile(RemoteBlob):
    """Each request is conditional on the ETag.

    As a server may ignore that, or have no strong ETag, `check_unchanged` asks for the state again.
    Without a validator, a change that keeps the size goes unseen. With a new one in every reply,
    the file always seems to have changed.
    """

    modified: str | None = None
    inode: int | None = None
    access = FileAccess()

    def __init__(self, url: str) -> None:
        self._url = url
        self._state = size, validator, _ = state_of(url)
        self._condition = {"If-Match": validator} if validator and validator[0] == '"' else {}
        # A reply that holds the whole file, and is read on from one call to the next.
        self._stream: BaseHTTPResponse | None = None
        self.size = _get(url, self._condition, _count) if size is None else size
        self.version = version_number((size, validator))

    def fetch(self, offset: int, count: int) -> bytes:
        if self._stream is not None and self._stream.tell() <= offset:
            with suppress(TransientError, *NETWORK_ERRORS):
                return _read_at(self._stream, offset, count)
        self.close()
        data = b""
        # A server may send less of a range than was asked for.
        while left := count - len(data):
            start = offset + len(data)
            headers = {"Range": f"bytes={start}-{start + left - 1}", **self._condition}
            data += _get(self._url, headers, partial(self._take, start, left))
        return data

    def check_unchanged(self) -> None:
        if state_of(self._url)[:2] != self._state[:2]:
            raise ChangedError

    def seeks_cheaply(self) -> bool:
        return self._state.has_ranges

    def close(self) -> None:
        if self._stream is not None:
            discard(self._stream)
            self._stream = None

    def _take(self, offset: int, count: int, response: BaseHTTPResponse) -> bytes:
        if response.status == _PAST_THE_END or _size(response) not in (None, self.size):
            raise ChangedError
        if response.status == _WHOLE:
            self.close()
            data = _read_at(response, offset, count)
            self._stream = response
            return data
        sent = _content_range(response)
        if not (sent and int(sent[1]) == offset <= int(sent[2]) < offset + count):
            raise TransientError("the server sent another range than was asked")
        return _read_at(response, 0, int(sent[2]) + 1 - offset)


def state_of(url: str) -> WebFileState:
    """Asks for one byte. Many servers refuse a HEAD, or give it no length for an encoded file."""

    def take(response: BaseHTTPResponse) -> WebFileState:
        validator = response.headers.get("ETag") or response.headers.get("Last-Modified")
        state = WebFileState(_size(response), validator, response.status == _PARTIAL)
        if state.has_ranges:
            response.read(1)
        discard(response)
        return state

    return _get(url, {"Range": "bytes=0-0"}, take)


class _Redirect(NamedTuple):
    location: str


def _get(url: str, headers: dict[str, str], take: Callable[[BaseHTTPResponse], T]) -> T:
    """What `take` makes of the reply. A password goes only to the origin that it was given for."""
    session, first = WebSession.current(), parse_target(url)
    # Servers often label a .warc.gz as gzip-encoded, and its offsets count the bytes as stored.
    headers = {"User-Agent": session.user_agent, "Accept-Encoding": "identity", **headers}
    target, location = first, url
    for _ in range(MAX_REDIRECTS + 1):
        if first is None or target is None:
            raise OSError("not a well-formed http or https URL")
        credentials = target.origin == first.origin and basic_credentials(url)
        # A server that redirects may repeat the query.
        if credentials or (_has_secret(first) and _has_secret(target)):
            secret = "the URL's password or token"
            if reason := reason_to_withhold(secret, target.scheme, target.host):
                raise OSError(reason)
        signed = headers | {"Authorization": credentials} if credentials else headers
        attempt = partial(_attempt, target, signed, session.policy.timeout, take)
        try:
            result = session.pacer.retried(target.host, attempt)
        except GivenUpError as error:
            raise OSError(str(error)) from None
        if not isinstance(result, _Redirect):
            return result
        location = redirected(location, result.location)
        target = parse_target(location)
    raise OSError("the redirects do not end")


def _has_secret(target: HttpTarget) -> bool:
    url = f"{target.scheme}://{target.authority}{target.path}"
    return without_credentials(url) != url


def _attempt(
    target: HttpTarget,
    headers: dict[str, str],
    timeout: float,
    take: Callable[[BaseHTTPResponse], T],
) -> T | _Redirect:
    proxy = proxy_for(target.scheme, target.host, target.port)
    transport = _transport(target.origin, proxy, _CONNECTIONS_PER_HOST)
    try:
        with ExitStack() as unless_taken:
            response = transport.send("GET", target.path, headers, timeout)
            unless_taken.callback(discard, response)
            if response.status in (_WHOLE, _PARTIAL, _PAST_THE_END):
                taken = take(response)
                unless_taken.pop_all()
                return taken
    except NETWORK_ERRORS as error:
        if untrusted_certificate(error):
            raise OSError(describe(error)) from None
        raise TransientError(describe(error), unreachable=is_unreachable(error)) from None
    status = response.status
    if status in REDIRECT_STATUSES and (location := location_of(response)):
        return _Redirect(location)
    if status == _CONDITION_FAILED and "If-Match" in headers:
        raise ChangedError
    reason = f"the server answers with status {status}"
    if is_transient(status):
        raise TransientError(reason, status, retry_after(response.headers))
    raise _ERRORS.get(status, OSError)(reason)


def _content_range(response: BaseHTTPResponse) -> re.Match[str] | None:
    return _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())


def _size(response: BaseHTTPResponse) -> int | None:
    """The whole file's, for a request that starts within it or at 0."""
    if response.status == _WHOLE:
        return response.length_remaining
    if response.status == _PAST_THE_END:
        return 0
    sent = _content_range(response)
    return int(sent[3]) if sent and sent[3] else None


def _count(response: BaseHTTPResponse) -> int:
    return sum(map(len, iter(partial(response.read, CHUNK_BYTES), b"")))


def _read_at(response: BaseHTTPResponse, offset: int, count: int) -> bytes:
    """Bytes of a reply's body, at or after where the reading stands."""
    while (gap := offset - response.tell()) and response.read(min(gap, CHUNK_BYTES)):
        pass
    data = response.read(count)
    if len(data) != count:
        raise TransientError("the server sent less than it announced")
    return data
