"""Which names a server answers to, and when reading needs a token."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import Scope

from filemend._catalog.catalog_reader import CatalogReader
from filemend._model.errors import CredentialsError, UsageError
from filemend._web.local_peers import is_another_service

SESSION_COOKIE = "filemend_session"

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]*)?", re.ASCII)
_OF_A_PROXY = b"forwarded", b"via", b"x-forwarded-", b"x-real-ip"


class Access:
    """Of a server that listens on `host`.

    Any web page can point a name of its own at this machine, and then read what is served under
    that name. So a name must be allowed. An address cannot be taken over like that, but one that
    is not loopback shows that the request has come from outside.
    """

    def __init__(
        self, host: str = "127.0.0.1", allowed: Iterable[str] = (), *, is_public: bool = False
    ) -> None:
        self._names = {_name_in(host) or host, *map(_allowed_name, allowed)}
        self._serves_others = not all(map(_is_loopback, self._names))
        self._is_public = is_public
        self.is_private = self._serves_others and not is_public

    def answers(self, scope: Scope) -> bool:
        """A request without a Host is no browser's."""
        hosts = Headers(scope=scope).getlist("host")
        return all(map(self._is_served, map(_name_in, hosts)))

    def needs_token(self, scope: Scope) -> bool:
        """Whether only an editor may read."""
        return self.is_private or (not self._is_public and _is_from_a_proxy(scope))

    def _is_served(self, name: str | None) -> bool:
        return name is not None and (
            name in self._names
            or _is_loopback(name)
            or (self._serves_others and _address(name) is not None)
        )


def bearer_token(scope: Scope) -> str:
    """That of the Authorization header, or nothing."""
    match Headers(scope=scope).get("authorization", "").split():
        case [scheme, token] if scheme.lower() == "bearer":
            return token
    return ""


def require_reader(reader: CatalogReader, scope: Scope) -> None:
    """A token or a sign-in will do, for the site and the API alike: the pages link to JSON."""
    token = bearer_token(scope) or HTTPConnection(scope).cookies.get(SESSION_COOKIE)
    if not token:
        raise CredentialsError("Reading this catalog needs `Authorization: Bearer TOKEN`.")
    reader.authorize(token, "public")


def _is_from_a_proxy(scope: Scope) -> bool:
    """One may put this machine's name in place of the one that its client asked for.

    nginx does, and adds no header. But its workers have a service account, and before version
    1.29.7 they speak HTTP/1.0.
    """
    return (
        any(name.startswith(_OF_A_PROXY) for name, _ in scope["headers"])
        or scope["http_version"] == "1.0"
        or is_another_service(scope["client"], scope["server"])
    )


def _name_in(host: str) -> str | None:
    """In lower case, and without a port, brackets or a last dot."""
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


def _allowed_name(text: str) -> str:
    with suppress(UnicodeError):
        if name := text if _address(text) else _name_in(text.encode("idna").decode()):
            return name
    raise UsageError(
        f"--allow-host takes a host name, such as catalog.example.org, and {text!r} is none."
    )


def _is_loopback(name: str) -> bool:
    if name == "localhost" or name.endswith(".localhost"):
        return True
    address = _address(name)
    return address is not None and address.is_loopback


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
