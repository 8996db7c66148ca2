"""Fetches the bytes of files that need them, through indexes or from the network.

All reading and fetching happens while windows are made. Planning one, which may be done again
under the write lock, only looks at the catalog.
"""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from filemend._engine.plans import Plan
from filemend._engine.selection_task import read_positions, write_positions
from filemend._engine.task import Run, Window
from filemend._fetch.fetch_options import FetchOptions
from filemend._fetch.finder import Finder, Miss, form_of, main_miss
from filemend._model.digests import OPTIONAL_ALGORITHMS
from filemend._model.file import File, gaps
from filemend._model.messages import Notice, Progress, counted
from filemend._model.observation import Observation
from filemend._model.outcomes import (
    COMPLETE,
    CONFLICT,
    DAMAGED,
    INVALID,
    NO_MATCH,
    SOURCE_ERRORS,
    TRANSIENT_ERROR,
    UPDATE,
)
from filemend._model.selection import Selection
from filemend._model.table import Table
from filemend._rules.observation_rules import Policy, clash, digests_of
from filemend._sources.damage import Damage
from filemend._store.interface import Store, from_pages
from filemend._store.records import StoredFile
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.backfill.source_scan import ReadLog
from filemend._tasks.importing import UpdatePlanner
from filemend._tasks.rows.spool_rows import SpoolRecord

RETRIES = "transient", "all"

# A file that was found and is still incomplete has an edit that is undone, rejected or waiting.
_WORTH_ANOTHER_TRY = {None, UPDATE, COMPLETE, NO_MATCH, *SOURCE_ERRORS}
# A doubtful miss is noted as this and its job's number, so that the oldest is tried again first.
_DOUBTED = "doubted by job "
# Files that are looked for together. One that a source lacks waits for the others before it goes on
# to the next source, so on the network this bounds the requests that an interruption wastes.
_BATCH_ON_THE_NETWORK = 500
_BATCH_IN_INDEXES = 5000
_SECONDS_BETWEEN_COMMITS = 0.9
_WARNINGS_AT_A_TIME = 10_000


class FetchPosition(Struct, frozen=True):
    """Where a batch starts in the list of wanted files, and which of its files are committed."""

    start: int = 0
    done: list[int] = []


class _Wanted(NamedTuple):
    file: StoredFile
    # The names of the sources to ask for it.
    sources: list[str]
    is_new: bool
    # The last job that has had a doubtful miss, or 0.
    doubted_by: int


class _Fetched(Struct, frozen=True):
    # Its number in the list of wanted files.
    number: int
    ident: str
    found: Observation | None
    # For each source that was to be asked: why the file was not there, or None.
    misses: dict[str, Miss | None]

    @property
    def miss(self) -> Miss:
        """The one that is the outcome of a file that was not found."""
        return main_miss(filter(None, self.misses.values()))


class FetchResults(Struct, frozen=True):
    """The payload of a window."""

    files: list[_Fetched] = []
    # Faults of the indexes and archives that are no file's outcome, by outcome.
    faults: dict[str, int] = {}
    job: int = 0

    def plan(self, store: Store, planner: UpdatePlanner, plan: Plan) -> None:
        """Unlike a row of an import, each is about one file, whatever others share its digest."""
        plan.counts.update(self.faults)
        current = store.files.get([one.ident for one in self.files if one.found])
        outcomes, files, forms = {}, [], []
        for one in self.files:
            file = current.get(one.ident)
            seen = one.found and file and file.state == "active" and form_of(file, one.found)
            if not (file and one.found):
                miss = one.miss
            elif not seen:
                miss = Miss(NO_MATCH, "the file was changed while its bytes were fetched")
            elif reason := clash(file, seen):
                miss = Miss(CONFLICT, reason)
            else:
                files.append(file)
                forms.append(seen)
                continue
            outcomes[one.ident] = miss.outcome
            plan.reject_file(one.ident, miss.outcome, miss.reason)
        changes = planner.plan_updates(
            Table.of(File, files), Table.of(SpoolRecord, forms), plan, {}
        )
        for file, changed in zip(files, changes):
            outcomes[file.ident] = UPDATE if changed else COMPLETE
            plan.counts[outcomes[file.ident]] += 1
        plan.attempts += (
            (one.ident, source, self._noted(miss) if miss else outcomes[one.ident])
            for one in self.files
            for source, miss in one.misses.items()
        )

    def _noted(self, miss: Miss) -> str:
        return f"{_DOUBTED}{self.job}" if miss.is_doubtful else miss.outcome


class WantedFiles:
    """Which files to fetch, and from where, given what earlier jobs have tried.

    They are the incomplete files, those without a digest that is asked for, and those with a
    standing warning that the policy acts on.
    """

    def __init__(
        self,
        store: SqlStore,
        selection: Selection,
        sources: Sequence[str],
        retry: str | None,
        policy: Policy,
    ) -> None:
        self.sources = sources
        self._files = store.files
        self._selection = selection
        self._retry = retry
        self._digests = [name for name in OPTIONAL_ALGORITHMS if name not in policy.unwanted]
        self._disputed = _warned(store, "disputed") if policy.replace_disputed else {}
        self._truncated = _warned(store, "truncated") if policy.mark_truncated else {}

    def write_list(self, run: Run[Store], log: ReadLog) -> tuple[int, int]:
        """Lists the files not yet tried, and then those worth another try.

        Gives their number, and an estimate of what it would be without the job's limit.
        """
        room = log.room(run.options.limit)
        new, given_up, share, whole = array("i"), 0, 1.0, 0
        again: dict[int, array[int]] = defaultdict(lambda: array("i"))
        for reached, some in self._steps():
            share = reached
            for wanted in some:
                if not wanted.sources:
                    given_up += 1
                elif not log.is_updated(wanted.file.ident):
                    (new if wanted.is_new else again[wanted.doubted_by]).append(
                        wanted.file.position
                    )
                    whole += 1
            run.watch(Progress(phase="finding gaps", done=whole))
            if len(new) >= room:
                break
        if given_up and not self._retry and whole < room:
            takes_others = self._digests or self._disputed or self._truncated
            files = counted(given_up, "file" if takes_others else "incomplete file")
            run.watch(
                Notice(
                    message=f"Leaving out {files} not found earlier. --retry all tries those too."
                )
            )
        for job in sorted(again):
            new.extend(again[job])
        del new[int(max(min(whole, room), 0)) :]
        return write_positions(run.folder, [new]), round(whole / share)

    def read_list(self, run: Run[Store], start: int, count: int) -> dict[int, _Wanted]:
        """Those in a stretch of the list that are still wanted, by their number in it."""
        positions = next(read_positions(run.folder, start, start + count, count))
        numbers = {position: number for number, position in enumerate(positions, start)}
        return {numbers[one.file.position]: one for one in self._at(positions) if one.sources}

    def _steps(self) -> Iterator[tuple[float, Iterable[_Wanted]]]:
        """The incomplete files and then the others, each step with how far its scan has come."""
        scanned = self._selection if self._digests else replace(self._selection, incomplete=True)
        for step in self._files.scan(scanned):
            yield step.reached / step.end, self._at(step.positions)
        if self._digests:
            return
        is_selected = self._selection.checking_keys().matches
        for step in self._files.scan(Selection(keys=(*self._disputed, *self._truncated))):
            some = self._at(step.positions)
            yield 1.0, (one for one in some if not gaps(one.file) and is_selected(one.file))

    def _at(self, positions: list[int]) -> Iterator[_Wanted]:
        earlier = {source: self._files.attempts(source, positions) for source in self.sources}
        selected = self._files.matching(self._selection, sorted(positions))
        for file in filter(digests_of, selected.records()):
            lacks_a_value = gaps(file) or not all(getattr(file, name) for name in self._digests)
            if not lacks_a_value and not self._has_a_warning(file):
                continue
            outcomes = {source: earlier[source].get(file.position) for source in self.sources}
            sources = [source for source, outcome in outcomes.items() if self._retries(outcome)]
            # A second look that changed nothing must not hold up the next run with a limit.
            is_new = None in outcomes.values() if gaps(file) else COMPLETE not in outcomes.values()
            yield _Wanted(file, sources, is_new, max(map(_doubted_by, outcomes.values())))

    def _has_a_warning(self, file: File) -> bool:
        return file.mimetype in self._disputed.get(file.ident, ()) or (
            file.ident in self._truncated and file.content_scope != "truncated"
        )

    def _retries(self, earlier: str | None) -> bool:
        if self._retry == "transient":
            return earlier == TRANSIENT_ERROR
        return self._retry == "all" or earlier in _WORTH_ANOTHER_TRY or _doubted_by(earlier) > 0


class Fetcher:
    """Turns what is found into windows, as it turns up."""

    def __init__(self, run: Run[Store], options: FetchOptions, wanted: WantedFiles) -> None:
        self._run = run
        self._options = options
        self._wanted = wanted
        self._damages = 0

    def windows(self, total: int, position: FetchPosition | None) -> Iterator[Window]:
        run = self._run
        if position is None:
            position = FetchPosition()
            if self._options.indexes:
                with self._options.index_table(run.folder, run.watch) as table:
                    unreadable = table.unreadable_lines
                if unreadable:
                    yield Window(FetchResults(faults={INVALID: unreadable}), 0, position)
        size = _BATCH_ON_THE_NETWORK if self._options.uses_network else _BATCH_IN_INDEXES
        with self._options.finders(run.folder, run.watch, self._report) as opened:
            finders = dict(zip(self._wanted.sources, opened, strict=True))
            for start in range(position.start, total, size):
                done = position.done if start == position.start else []
                yield from self._batch(finders, start, min(size, total - start), done)

    def _batch(
        self, finders: Mapping[str, Finder], start: int, count: int, done: list[int]
    ) -> Iterator[Window]:
        wanted = self._wanted.read_list(self._run, start, count)
        for number in done:
            wanted.pop(number, None)
        self._damages, has_trouble = 0, False
        for files in _gathered(_in_turn(finders, wanted), self._run.window_size):
            done = done + [one.number for one in files]
            has_trouble |= any(one.miss.outcome in SOURCE_ERRORS for one in files if not one.found)
            results = FetchResults(files, job=self._run.job_id or 0)
            yield Window(results, len(files), FetchPosition(start, done))
        # Damage needs a look even where another copy has made up for it.
        faults = {DAMAGED: self._damages} if not has_trouble else {}
        yield Window(FetchResults(faults=faults), count - len(done), FetchPosition(start + count))

    def _report(self, damage: Damage) -> None:
        self._damages += 1
        self._run.watch(Notice(message=str(damage)))


def _doubted_by(noted: str | None) -> int:
    return int(noted.removeprefix(_DOUBTED)) if noted and noted.startswith(_DOUBTED) else 0


def _warned(store: SqlStore, kind: str) -> dict[str, tuple[str | None, ...]]:
    """The files that any job has warned of, each with the types that it had then."""
    types: dict[str, tuple[str | None, ...]] = {}
    for job in store.jobs.page():
        assert job.id is not None
        page = partial(store.jobs.warnings, job.id, kind=kind, limit=_WARNINGS_AT_A_TIME)
        for one in from_pages(page):
            types[one.ident] = tuple({*types.get(one.ident, ()), one.stored_type})
    return types


def _in_turn(finders: Mapping[str, Finder], wanted: dict[int, _Wanted]) -> Iterator[list[_Fetched]]:
    """Each source is asked for the files that are wanted there and that no earlier one has had."""
    numbers = {one.file.ident: number for number, one in wanted.items()}
    misses: dict[int, dict[str, Miss | None]] = {
        number: dict.fromkeys(one.sources) for number, one in wanted.items()
    }
    for source, finder in finders.items():
        files = [wanted[number].file for number, asked in misses.items() if source in asked]
        for results in finder.find(files) if files else ():
            fetched = []
            for file, result in results:
                number = numbers[file.ident]
                if isinstance(result, Observation):
                    fetched.append(_Fetched(number, file.ident, result, misses.pop(number)))
                    continue
                misses[number][source] = result
                if source == wanted[number].sources[-1]:
                    fetched.append(_Fetched(number, file.ident, None, misses.pop(number)))
            yield fetched


def _gathered(batches: Iterator[list[_Fetched]], size: int) -> Iterator[list[_Fetched]]:
    """Lists of `size` results, or of fewer where they would otherwise wait for over a second."""
    waiting: list[_Fetched] = []
    last = time.monotonic()
    for batch in batches:
        waiting += batch
        is_late = time.monotonic() - last >= _SECONDS_BETWEEN_COMMITS
        while len(waiting) >= size or (waiting and is_late):
            yield waiting[:size]
            del waiting[:size]
            last = time.monotonic()
    if waiting:
        yield waiting
