"""Asks which volumes are online, without waiting long for a dead mount or server."""

from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import cache
from itertools import groupby
from queue import SimpleQueue
from threading import Thread

from filemend._model.location import normal_form
from filemend._model.table import in_parts
from filemend._store.backends import open_store, require_sql
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._volumes.recognition import Presence
from filemend._volumes.survey import Survey

# A disk that is asleep takes about ten to wake.
_SECONDS_TO_ANSWER = 15
_AT_A_TIME = 8

# A catalog, and the volumes at one address.
_Key = tuple[str, str]
_Answer = Future[list[Presence]]

# A server that asks again waits for these, and so piles up no threads.
_unanswered: dict[_Key, _Answer] = {}


def presences(store: SqlStore, volumes: list[StoredVolume]) -> list[Presence]:
    """Of loaded volumes, in order of address. One that does not answer in time is offline."""
    rivals = [list(some) for _, some in groupby(volumes, lambda one: normal_form(one.address))]
    silent = f"it has not answered within {_SECONDS_TO_ANSWER} s"
    found = []
    with ExitStack() as stack:

        def new_prober() -> _Prober:
            return stack.enter_context(closing(_Prober(store.location)))

        probers = [new_prober() for _ in rivals[:_AT_A_TIME]]
        for groups in in_parts(rivals, _AT_A_TIME):
            answers = [prober.ask(some) for prober, some in zip(probers, groups)]
            answered = wait(answers, _SECONDS_TO_ANSWER).done
            for at, (some, answer) in enumerate(zip(groups, answers)):
                if answer in answered:
                    found += answer.result()
                else:
                    found += (Presence(volume, None, silent) for volume in some)
                    probers[at] = new_prober()
    return found


class _Prober:
    """A thread with a connection of its own, which looks at one address after another.

    A call into a dead mount cannot be stopped, and an executor would wait for it at exit.
    """

    def __init__(self, location: str) -> None:
        self._location = location
        self._questions: SimpleQueue[tuple[_Key, list[StoredVolume]] | None] = SimpleQueue()
        self._last: _Answer | None = None
        self._thread = Thread(target=self._answer_all, name="filemend-probe", daemon=True)
        self._thread.start()

    def ask(self, volumes: list[StoredVolume]) -> _Answer:
        key, answer = (self._location, repr(volumes)), _Answer()
        if (first := _unanswered.setdefault(key, answer)) is answer:
            self._last = answer
            self._questions.put((key, volumes))
        return first

    def close(self) -> None:
        """Unless it is stuck, its connection is closed when this returns."""
        self._questions.put(None)
        if self._last is None or self._last.done():
            self._thread.join()

    def _answer_all(self) -> None:
        with ExitStack() as stack:

            @cache
            def survey() -> Survey:
                store = stack.enter_context(closing(open_store(self._location)))
                return Survey(require_sql(store, "`status`"))

            for key, volumes in iter(self._questions.get, None):
                try:
                    found = list(map(survey().presence, volumes))
                except BaseException as error:
                    _unanswered.pop(key).set_exception(error)
                else:
                    _unanswered.pop(key).set_result(found)
