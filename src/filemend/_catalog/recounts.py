"""A figure that may take long to work out, for pages that must not wait long."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Event, Lock, Thread
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from filemend._model.errors import FilemendError
from filemend._model.history import now, timestamp

T = TypeVar("T")

_SECONDS_AFTER_A_FAILURE = 5
_RECENT = timedelta(seconds=10)

_log = logging.getLogger(__name__)


class Counted(Struct, Generic[T], frozen=True):
    value: T
    # When the count began.
    time: str
    # It began after it was asked for, so it misses nothing that the visitor has done.
    is_current: bool = False
    # It is not of the last moments, and a newer count is under way.
    is_outdated: bool = False

    @property
    def as_of(self) -> str | None:
        """The time that a page must name."""
        return None if self.is_current else self.time


class Recount(Generic[T]):
    """Counts in a thread, whenever it is asked.

    After a count that nobody could wait for, it rests `factor` times as long as that took, and at
    least `rest` seconds. A count that fails leaves no figure, as the last one may be wrong by now.
    """

    def __init__(
        self, subject: str, count: Callable[[], T], factor: float = 4, rest: float = 0
    ) -> None:
        self._subject, self._count = subject, count
        self._factor, self._rest = factor, rest
        self._lock = Lock()
        self._last: Counted[T] | None = None
        # By `time.monotonic`: when the newest count began, and when another may.
        self._began = self._due = 0.0
        self._was_slow = False
        self._ended = Event()
        self._ended.set()

    def latest(self, patience: float) -> Counted[T] | None:
        """Waits at most so many seconds, and not at all if the last count took longer than that."""
        asked = time.monotonic()
        while True:
            with self._lock:
                if self._ended.is_set():
                    if self._last and self._began >= asked:
                        return replace(self._last, is_current=True)
                    if time.monotonic() < self._due:
                        return self._last
                    self._began, self._ended = time.monotonic(), Event()
                    Thread(target=self._run, args=(patience,), daemon=True).start()
                ended, deadline = self._ended, min(asked, self._began) + patience
            if self._was_slow or not ended.wait(deadline - time.monotonic()):
                last, recent = self._last, timestamp(datetime.now(UTC) - _RECENT)
                return replace(last, is_outdated=last.time < recent) if last else None

    def _run(self, patience: float) -> None:
        began, counted = now(), None
        try:
            counted = Counted(self._count(), began)
        except Exception as error:
            bug = None if isinstance(error, FilemendError) else error
            _log.error("Cannot count %s: %s", self._subject, error, exc_info=bug)
        seconds = time.monotonic() - self._began
        rest = max(self._rest, self._factor * seconds if seconds > patience else 0)
        with self._lock:
            self._last, self._was_slow = counted, seconds > patience
            self._due = time.monotonic() + max(rest, 0 if counted else _SECONDS_AFTER_A_FAILURE)
            self._ended.set()
