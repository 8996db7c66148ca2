"""A catalog that the threads of a server share: many readers, one writer, and background jobs."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from threading import Lock, Thread
from typing import Any, TypeVar

from msgspec import DecodeError

from filemend._catalog.catalog import Catalog, accept_shown
from filemend._catalog.catalog_reader import CatalogReader
from filemend._catalog.collection_report import make_report
from filemend._catalog.damage import damage_error
from filemend._catalog.editing import Editing, signed_in
from filemend._catalog.finding_lists import FindingTally, tally_of
from filemend._catalog.recounts import Counted, Recount
from filemend._model.errors import CatalogError, ConflictError, DamagedRowError, FilemendError
from filemend._model.fixity import Audit
from filemend._model.health import Health
from filemend._model.job import Job, JobOptions, Review
from filemend._model.messages import ignore_events
from filemend._model.report import Report
from filemend._system.processes import Workers

Result = TypeVar("Result")

_MOST_IDLE = 12
# After this long no further request joins a transaction, so that the first are not kept waiting.
_SECONDS_TO_GATHER = 0.02
_MOST_JOBS = 4
# A job that is over this soon is worth waiting for: the next page then shows its result.
_SECONDS_FOR_A_SHORT_JOB = 1.5
# Accepting findings leads back to their list, which shows nothing of work that goes on.
_SECONDS_TO_ACCEPT_FINDINGS = 15
_SECONDS_BETWEEN_POLLS = 0.05
# How long a page waits for a figure. In a small catalog only a volume can be slow, and seldom is.
_SECONDS_FOR_A_SMALL_COUNT, _SECONDS_FOR_A_LARGE_COUNT = 2, 0.08
_SECONDS_BETWEEN_REPORTS = 60
# Times as long as the last report took.
_REPORT_INTERVAL_FACTOR = 20

_log = logging.getLogger(__name__)


class CatalogPool:
    """Making a pool opens the catalog, so that a wrong location fails at once."""

    def __init__(self, location: str) -> None:
        first = CatalogReader(location)
        self.is_embedded = first.store.is_embedded
        self._location = first.store.location
        self._idle = [first]
        self._lock = Lock()
        self._writes: deque[tuple[str, Callable[[Editing], Any], Future[Any]]] = deque()
        self._writer = ThreadPoolExecutor(1, "writer")
        self._jobs: set[Workers] = set()
        # Of two clicks on one job, the second is checked once the first has begun its work.
        self._starting = Lock()
        self._recounts: dict[str, Recount[Any]] = {}
        self._reports = Recount(
            "the collection", self._report_apart, _REPORT_INTERVAL_FACTOR, _SECONDS_BETWEEN_REPORTS
        )
        self._report_worker: Workers | None = None

    def close(self) -> None:
        """Stops background jobs at once, as a crash would. They can be resumed."""
        with self._lock:
            jobs, self._jobs = self._jobs, set()
        for worker in filter(None, (*jobs, self._report_worker)):
            worker.shutdown()
        self._close_idle()

    # Reading

    @contextmanager
    def borrow(self) -> Iterator[CatalogReader]:
        """A connection of the caller's own. Nobody waits for one: limit the threads instead."""
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        reader = idle or CatalogReader(self._location)
        try:
            yield reader
        except (DecodeError, DamagedRowError) as error:
            explained = damage_error(reader.store, error)
            self._take_back(reader)
            raise explained from error
        except CatalogError:
            # What broke this connection, such as a restart of the database, broke the others too.
            reader.store.close()
            self._close_idle()
            raise
        except BaseException:
            self._take_back(reader)
            raise
        self._take_back(reader)

    # Figures that may take long. Each is None until it has been worked out once.

    def health(self) -> Counted[Health] | None:
        return self._recount("the verdict", CatalogReader.health)

    def finding_tally(self) -> Counted[FindingTally] | None:
        return self._recount("the open findings", lambda reader: tally_of(reader.store))

    def pair_decisions(self, job: int) -> Counted[dict[tuple[str, str], dict[str, int]]] | None:
        return self._recount(f"the types of job {job}", lambda reader: reader.reviews.pairs(job))

    def report(self) -> Report | None:
        """A large catalog's is made in a process of its own, and rarely."""
        with self.borrow() as reader:
            if reader.is_quickly_counted():
                return make_report(reader.store, ignore_events)
        counted = self._reports.latest(0)
        return counted.value if counted else None

    def _report_apart(self) -> Report:
        worker = self._report_worker = Workers(1)
        try:
            return worker.submit(_run_job, self._location, Catalog.report).result()
        finally:
            worker.shutdown()
            self._report_worker = None

    def _recount(
        self, subject: str, count: Callable[[CatalogReader], Result]
    ) -> Counted[Result] | None:
        def work() -> Result:
            with self.borrow() as reader:
                return count(reader)

        with self.borrow() as reader:
            is_small = reader.is_quickly_counted()
        with self._lock:
            recount: Recount[Result] = self._recounts.setdefault(subject, Recount(subject, work))
        return recount.latest(
            _SECONDS_FOR_A_SMALL_COUNT if is_small else _SECONDS_FOR_A_LARGE_COUNT
        )

    def _take_back(self, reader: CatalogReader) -> None:
        with self._lock:
            if len(self._idle) < _MOST_IDLE:
                self._idle.append(reader)
                return
        reader.store.close()

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for reader in idle:
            reader.store.close()

    # Writing

    def write(self, token: str, work: Callable[[Editing], Result]) -> Future[Result]:
        """Queues work in the name of a token's editor. Requests that wait together share a commit.

        The work takes effect whole or not at all, and its future ends once that is durable.
        """
        future: Future[Result] = Future()
        # A caller that has gone away does not call its work off.
        future.set_running_or_notify_cancel()
        self._writes.append((token, work, future))
        self._writer.submit(self._commit_some)
        return future

    def _commit_some(self) -> None:
        if not self._writes:
            return
        taken = [self._writes.popleft()]
        try:
            with self.borrow() as reader, reader.store.writing():
                end = time.monotonic() + _SECONDS_TO_GATHER
                answers = [_attempt(reader, *taken[0])]
                while self._writes and time.monotonic() < end:
                    taken.append(self._writes.popleft())
                    answers.append(_attempt(reader, *taken[-1]))
        except Exception as error:
            answers = [partial(future.set_exception, error) for _, _, future in taken]
        for answer in answers:
            answer()

    # Background jobs, for admins. A job commits step by step, so it runs as a command would: in a
    # process of its own. These return once it has ended, or once the catalog shows that it runs.

    def start_accept(self, token: str, job: int) -> Review | None:
        """Gives what came of it, if it is over already."""
        with self.borrow() as reader:
            accept = methodcaller("accept", job, editor=reader.authorize(token, "admin").name)
            review: Review | None = self._go_on(reader, job, reader.check_review, accept)
        return review

    def start_resume(self, token: str, job: int) -> Job | None:
        """Gives the job, if it is over already."""
        with self.borrow() as reader:
            reader.authorize(token, "admin")
            ended: Job | None = self._go_on(
                reader, job, reader.check_resume, methodcaller("resume", job)
            )
        return ended

    def start_undo(self, token: str, target: int | str, description: str | None) -> int:
        """Gives the id of the new job."""
        with self.borrow() as reader:
            admin = reader.authorize(token, "admin")
            reader.check_undo(target)
            options = JobOptions(description=description, editor=admin.name)
            undo, before = (
                methodcaller("undo", target, options=options),
                reader.jobs.newest_undo(target),
            )
            self._start(undo, lambda: reader.jobs.newest_undo(target) != before)
            job = reader.jobs.newest_undo(target)
        assert job is not None
        return job

    def start_accepting_findings(self, token: str, shown: int, kinds: Mapping[int, str]) -> Audit:
        """Of some findings of an audit, by their keys. Gives the new audit, as far as it is."""
        with self.borrow() as reader:
            options = JobOptions(editor=reader.authorize(token, "admin").name)
            audit = partial(accept_shown, shown=shown, kinds=kinds, options=options)

            def newest() -> int:
                return max((one.id or 0 for one in reader.audits.page(limit=1)), default=0)

            before = newest()
            ended = self._start(audit, lambda: newest() != before, _SECONDS_TO_ACCEPT_FINDINGS)
            return ended or reader.recorded_audit(newest())

    def _go_on(
        self,
        reader: CatalogReader,
        job: int,
        check: Callable[[int], None],
        work: Callable[[Catalog], Result],
    ) -> Result | None:
        with self._starting:
            check(job)
            before = reader.jobs.get(job).updated
            return self._start(work, lambda: reader.jobs.get(job).updated != before)

    def _start(
        self,
        work: Callable[[Catalog], Result],
        has_begun: Callable[[], bool],
        patience: float = _SECONDS_FOR_A_SHORT_JOB,
    ) -> Result | None:
        with self._lock:
            if len(self._jobs) >= _MOST_JOBS:
                raise ConflictError(
                    f"The site is running {_MOST_JOBS} jobs, which is its limit. "
                    "Wait for one to end, or use the command line."
                )
            worker = Workers(1)
            self._jobs.add(worker)
        future = worker.submit(_run_job, self._location, work)
        try:
            wait([future], patience)
            while not future.done() and not has_begun():
                wait([future], _SECONDS_BETWEEN_POLLS)
            is_over = future.done()
        finally:
            Thread(target=self._reap, args=(worker, future), daemon=True).start()
        return future.result() if is_over else None

    def _reap(self, worker: Workers, future: Future[Any]) -> None:
        error = future.exception()
        with self._lock:
            if worker not in self._jobs:
                return
            self._jobs.remove(worker)
        worker.shutdown()
        if error:
            bug = None if isinstance(error, FilemendError) else error
            _log.error("Work in the background has stopped: %s", error, exc_info=bug)


def _attempt(
    reader: CatalogReader,
    token: str,
    work: Callable[[Editing], Result],
    future: Future[Result],
) -> Callable[[], None]:
    """Gives what ends the future. A refusal waits too: it may rest on an earlier request's work."""
    try:
        with signed_in(reader, token) as editing:
            return partial(future.set_result, work(editing))
    except (CatalogError, DecodeError):
        # The catalog itself is at fault, and the whole transaction may be lost.
        raise
    except Exception as error:
        return partial(future.set_exception, error)


def _run_job(location: str, work: Callable[[Catalog], Result]) -> Result:
    with Catalog(location) as catalog:
        return work(catalog)
