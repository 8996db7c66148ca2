"""Keeps a call in flight on each of a client's connections."""

from collections.abc import Callable, Iterable
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Lanes:
    """Unlike an executor, it keeps no interrupted program waiting for a silent server."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._started = 0
        self._errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def spread(self, function: Callable[[T], R], items: Iterable[T]) -> dict[T, R]:
        """Each item's result, in order. The function must not itself call `spread`.

        After a failure no call is begun, and those under way end before it is raised.
        """
        results: dict[T, Any] = dict.fromkeys(items)
        waiting = list(reversed(results))
        failures: list[BaseException] = []
        ended: SimpleQueue[None] = SimpleQueue()

        def work() -> None:
            while not failures:
                try:
                    item = waiting.pop()
                except IndexError:
                    break
                try:
                    results[item] = function(item)
                except BaseException as error:
                    failures.append(error)
            ended.put(None)

        lanes = min(len(waiting), self._most)
        self._start(lanes)
        try:
            for _ in range(lanes):
                self._errands.put(work)
            for _ in range(lanes):
                ended.get()
        finally:
            waiting.clear()
        if failures:
            raise failures[0]
        return results

    def close(self) -> None:
        for _ in range(self._started):
            self._errands.put(None)
        self._started = 0

    def _start(self, lanes: int) -> None:
        while self._started < lanes:
            Thread(target=self._run, daemon=True).start()
            self._started += 1

    def _run(self) -> None:
        while errand := self._errands.get():
            errand()
