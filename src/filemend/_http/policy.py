"""How every HTTP client behaves: its name, its proxy, what it retries, and how long it waits."""

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from filemend._model.errors import UsageError
from filemend._model.program import NAME, VERSION

RequestKind = Literal["replay", "cdx", "live", "source", "catalog"]
# Those whose rate an operator can set.
REQUEST_KINDS: tuple[RequestKind, ...] = ("replay", "cdx", "live", "source")

CONTACT_VARIABLE = "FILEMEND_CONTACT"
CONNECTIONS_VARIABLE = "FILEMEND_CONNECTIONS"
ALLOW_HTTP_VARIABLE = "FILEMEND_ALLOW_HTTP"
TOO_MANY_REQUESTS = 429

_LONGEST_TIMEOUT = 86_400
_A_YEAR = 365 * 86_400.0
_TOO_LARGE = 413
_TRANSIENT_STATUSES = frozenset({408, 421, 425, TOO_MANY_REQUESTS, *range(500, 600)})


class RequestPolicy(Struct, frozen=True):
    """Rates are requests a second to one host, over all workers. Times are seconds."""

    # Four fifths of the Wayback Machine's limits of 600 and 30 a minute, as its staff ask.
    replay: float = 8.0
    cdx: float = 0.4
    live: float = 1.0
    source: float | None = None
    # How long a server may stay silent.
    timeout: float = 60.0
    # How often one request is sent before its failure counts as a transient error.
    tries: int = 4
    # The wait before the second try, which doubles with each one after it.
    back_off: float = 1.0
    # The same after a 429 that names no time, when every request to that host waits.
    pause: float = 60.0

    def interval(self, kind: RequestKind) -> float:
        rate: float | None = getattr(self, kind, None)
        return 1 / rate if rate else 0.0


DEFAULT_POLICY = RequestPolicy()


def request_policy(rates: Mapping[str, float] | None, timeout: float | None) -> RequestPolicy:
    """The default policy, but for what an operator has chosen."""
    rates = rates or {}
    for kind, rate in rates.items():
        if kind not in REQUEST_KINDS:
            raise UsageError(f"{kind!r} is no kind of request. Use {', '.join(REQUEST_KINDS)}.")
        if not 0 < rate < float("inf"):
            raise UsageError("A request rate must be a number above 0.")
    if timeout is not None and not 0 < timeout <= _LONGEST_TIMEOUT:
        raise UsageError(f"The time-out must be above 0, and at most {_LONGEST_TIMEOUT:,} seconds.")
    return replace(DEFAULT_POLICY, **rates, timeout=timeout or DEFAULT_POLICY.timeout)


def user_agent() -> str:
    """With the operator's contact, percent-encoded where a header could not hold it."""
    contact = quote(os.fsencode(os.environ.get(CONTACT_VARIABLE, "").strip()), " @:/?#&=+,;<>%'")
    return f"{NAME}/{VERSION} ({contact})" if contact else f"{NAME}/{VERSION}"


def proxy_for(scheme: str, host: str, port: int) -> str | None:
    """The URL of the proxy that the environment names. To a proxy, loopback is another machine."""
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(scheme)
    if not proxy or _is_loopback(host) or proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def reason_to_withhold(secret: str, scheme: str, host: str) -> str | None:
    """Why the secret, which is named in words, must not be sent there. None if it may be."""
    allowed = os.environ.get(ALLOW_HTTP_VARIABLE, "").lower().replace(",", " ").split()
    if scheme == "https" or _is_loopback(host) or host in allowed:
        return None
    return (
        f"{secret} is not sent to {host} over http, where others could read it. Use https, or "
        f"set {ALLOW_HTTP_VARIABLE}={host} if you trust the network"
    )


def is_transient(status: int, *, sent_a_body: bool = False) -> bool:
    """Wayback sends a transient 413, which cannot be about a request that has no body."""
    return status in _TRANSIENT_STATUSES or (status == _TOO_LARGE and not sent_a_body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds for which a reply asks the client to stay away."""
    value = headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return min(float(value), _A_YEAR)
    moment = http_date(value)
    return max(moment.timestamp() - time.time(), 0) if moment else None


def http_date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
