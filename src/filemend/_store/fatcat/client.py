"""Requests to a Fatcat API, and what its refusals mean."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import urllib3
from msgspec import DecodeError, Struct, json
from urllib3 import BaseHTTPResponse, exceptions

from filemend._http.policy import (
    CONNECTIONS_VARIABLE,
    RequestPolicy,
    is_transient,
    proxy_for,
    reason_to_withhold,
    retry_after,
    user_agent,
)
from filemend._http.retries import GivenUpError, Pacer, TransientError
from filemend._http.transport import (
    NETWORK_ERRORS,
    Transport,
    describe,
    is_unreachable,
    parse_target,
)
from filemend._model.credentials import without_credentials
from filemend._model.errors import CatalogError, UsageError
from filemend._model.messages import printable
from filemend._store.fatcat.connections import Connections
from filemend._system.processes import map_in_threads

T = TypeVar("T")
R = TypeVar("R")

CONNECTIONS = 50  # A full editgroup's files in two rounds.
SECONDS_OF_RETRIES = 60.0

_MOST_CONNECTIONS = 100
_POLICY = RequestPolicy(back_off=1 / 16, pause=1 / 16)
# A server that has never been reached is more likely misnamed than restarting.
_SECONDS_FOR_FIRST_CONTACT = 1.0
_QUOTED_LENGTH = 300
_UNAUTHORISED = ("InvalidCredentials", "InsufficientPrivileges")


class ApiRefusalError(CatalogError):
    """The server has answered no. `name` is Fatcat's for the error, if the reply was JSON."""

    def __init__(self, message: str, status: int, name: str | None) -> None:
        super().__init__(message)
        self.status = status
        self.name = name

    @property
    def is_miss(self) -> bool:
        """An unknown route is a 404 too, but not one in JSON."""
        return self.status == 404 and self.name is not None

    @property
    def is_unauthorised(self) -> bool:
        return self.status in (401, 403) or self.name in _UNAUTHORISED


class UnansweredError(TransientError):
    """The request has failed, but may have taken effect all the same."""


class _Error(Struct):
    error: str = ""
    message: str = ""


class Client:
    """Safe in threads. No redirect is followed, so the token goes to this server alone."""

    def __init__(self, location: str, token: str | None) -> None:
        address = _address(location)
        self.url = address.url
        self.token = (token or "").strip()
        self._prefix = address.path or ""
        self._headers = {"User-Agent": user_agent(), "Accept": "application/json"}
        target = parse_target(self.url)
        if target is None:
            raise UsageError(f"{self.url} is not a well-formed URL.")
        proxy = proxy_for(target.scheme, target.host, target.port)
        self._host = target.host
        self._why_withheld = reason_to_withhold("The token", target.scheme, target.host)
        self._pacer = Pacer("catalog", _POLICY)
        await_turn = partial(self._pacer.await_turn, self._host)
        connect = partial(Transport, target, proxy)
        self._connections = Connections(connect, _most_connections(), await_turn)
        self._was_reached = False

    def get(self, path: str, shape: type[T]) -> T | None:
        """None if the server has no such thing."""
        try:
            return self.call("GET", path, shape)
        except ApiRefusalError as refusal:
            if refusal.is_miss:
                return None
            raise

    def call(self, method: str, path: str, shape: type[T], body: Any = None) -> T:
        """Tries until there is an answer, so a repeat of the request must be harmless."""
        return self.retried(partial(self.once, method, path, shape, body))

    def retried(self, step: Callable[[], T]) -> T:
        """Takes a step that calls `once`, and takes it again from its start if that has failed."""
        try:
            return self._pacer.retried(self._host, step)
        except GivenUpError as error:
            raise CatalogError(
                f"No answer from {self.url}: {error}. Check the URL and the server."
            ) from None

    def once(self, method: str, path: str, shape: type[T], body: Any = None) -> T:
        """Only for a step of `retried`. Raises ApiRefusalError or TransientError."""
        headers = dict(self._headers)
        if (self.token and not self._why_withheld) or method != "GET":
            headers["Authorization"] = f"Bearer {self.require_token()}"
        if body is not None:
            headers["Content-Type"] = "application/json"
            body = json.encode(body)
        reply = self._send(method, path, body, headers)
        if not 200 <= reply.status < 300:
            raise self._failure(f"{method} {path}", reply, sent_a_body=body is not None)
        return self.decode(reply.data, shape)

    def spread(self, function: Callable[[T], R], items: Iterable[T]) -> dict[T, R]:
        """Each item's result, in order, with a call in flight on every connection."""
        return map_in_threads(function, items, self._connections.most)

    def decode(self, data: bytes, shape: type[T]) -> T:
        try:
            return json.decode(data, type=shape)
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise CatalogError(
                f"{self.url} does not answer as a Fatcat API does: {self._quoted(str(error))}."
            ) from None

    def require_token(self) -> str:
        if not self.token:
            raise CatalogError(
                f"Editing {self.url} needs a token. Put one in FATCAT_API_AUTH_TOKEN."
            )
        if self._why_withheld:
            raise CatalogError(f"{self._why_withheld}.")
        if not (self.token.isascii() and self.token.isprintable()) or " " in self.token:
            raise CatalogError(
                "The token holds a space, or a character that no token has. "
                "Check FATCAT_API_AUTH_TOKEN."
            )
        return self.token

    def close(self) -> None:
        self._connections.close()

    def _send(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> BaseHTTPResponse:
        try:
            reply = self._connections.request(method, self._prefix + path, headers, body)
        except NETWORK_ERRORS as error:
            # TLS and a proxy can also fail after the request has gone.
            was_sent = not isinstance(error, exceptions.ConnectTimeoutError) and (
                self._was_reached or not is_unreachable(error)
            )
            is_known = was_sent or self._was_reached
            raise (UnansweredError if was_sent else TransientError)(
                self._quoted(describe(error)),
                patience=SECONDS_OF_RETRIES if is_known else _SECONDS_FOR_FIRST_CONTACT,
            ) from None
        self._was_reached = True
        return reply

    def _failure(self, request: str, reply: BaseHTTPResponse, *, sent_a_body: bool) -> Exception:
        status = reply.status
        if target := reply.get_redirect_location():
            return CatalogError(
                f"{self.url} redirects to {self._quoted(target)}. No redirect is followed: "
                "name the catalog by the URL that it has now."
            )
        try:
            error = json.decode(reply.data, type=_Error)
            name, text = error.error, f"{error.error}: {error.message}"
        except (DecodeError, UnicodeDecodeError, RecursionError):
            name, text = None, reply.data.decode(errors="replace")
        said = f"{status} {self._quoted(text)}".rstrip(". ")
        if is_transient(status, sent_a_body=sent_a_body):
            return (UnansweredError if status >= 500 else TransientError)(
                f"it says {said}", status, retry_after(reply.headers), patience=SECONDS_OF_RETRIES
            )
        if status == 401:
            said += f". {self._why_withheld or 'Put a valid token in FATCAT_API_AUTH_TOKEN'}"
        if status == 404 and name is None:
            said = "404, and not as a Fatcat API does. Check the URL"
        return ApiRefusalError(f"{self.url} refused {request}: {said}.", status, name)

    def _quoted(self, text: str) -> str:
        """The server's words as a message may hold them. Some servers repeat a bad token."""
        safe = text.replace(self.token, "(the token)") if self.token else text
        return printable(" ".join(without_credentials(safe).split())[:_QUOTED_LENGTH])


def _most_connections() -> int:
    chosen = os.environ.get(CONNECTIONS_VARIABLE) or str(CONNECTIONS)
    if chosen not in map(str, range(1, _MOST_CONNECTIONS + 1)):
        raise UsageError(
            f"--connections and {CONNECTIONS_VARIABLE} take a number from 1 to {_MOST_CONNECTIONS}."
        )
    return int(chosen)


def _address(location: str) -> urllib3.util.Url:
    """The URL in the one spelling that also names its journal."""
    try:
        url = urllib3.util.parse_url(location.strip())
    except exceptions.LocationParseError:
        url = urllib3.util.Url()
    path = (url.path or "").rstrip("/")
    if not url.host or url.auth or url.query or url.fragment or not path.endswith("/v0"):
        # The URL is not repeated: it may hold a password.
        raise UsageError(
            "The URL of a Fatcat API has a host, no user name or query, and ends in /v0, as in "
            "https://api.example.org/v0. A token goes in FATCAT_API_AUTH_TOKEN."
        )
    is_usual = (url.scheme, url.port) in (("http", 80), ("https", 443))
    return urllib3.util.Url(url.scheme, None, url.host, None if is_usual else url.port, path)
