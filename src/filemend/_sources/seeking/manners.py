"""How hard filemend leans on other people's servers, and how long it waits for them."""

from typing import Literal

from msgspec import Struct

RequestKind = Literal["replay", "cdx", "live"]


class Manners(Struct, frozen=True):
    """Rates are requests a second to one host, over all workers. Times are seconds."""

    # Four fifths of the Wayback Machine's limits of 600 and 30 a minute, as its staff ask.
    replay: float = 8.0
    cdx: float = 0.4
    live: float = 1.0
    # How long a server may stay silent.
    timeout: float = 60.0
    # How often one request is sent before its trouble counts as a passing error.
    tries: int = 4
    # The wait before the second try, which doubles with each one after it.
    back_off: float = 1.0
    # The same after a 429 that names no time, when every request to that host waits.
    pause: float = 60.0

    def interval(self, kind: RequestKind) -> float:
        rate: float = getattr(self, kind)
        return 1 / rate
