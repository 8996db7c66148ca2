"""Reads whole sources in parallel, and hands on what it finds in order, in resumable parts."""

import shutil
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from itertools import chain, islice, pairwise
from tempfile import NamedTemporaryFile
from types import MappingProxyType
from typing import Final, Literal, ParamSpec, TypeVar

from msgspec import Struct, field

from filemend._model.errors import UsageError
from filemend._model.observation import Observation
from filemend._sources.cluster import Pool, worker_pool
from filemend._sources.faults import Damage
from filemend._sources.slices import (
    END,
    START,
    Harvest,
    Item,
    Position,
    Slice,
    Task,
    cut_points,
    read_task,
)
from filemend._sources.storage import STANDARD_INPUT, Entry, Skipped, StoredFile, find_sources, walk
from filemend._system.output import explained
from filemend._system.workers import map_in_order

P = ParamSpec("P")
R = TypeVar("R")

FINISHED: Final = "finished"

# Where the reading of one file goes on. It survives a round trip through JSON.
Cursor = Sequence[int] | Literal["finished"]


class Part(Struct):
    """What one step of a scan found, and how far it came in each file."""

    observations: list[Observation] = field(default_factory=list)
    damages: list[Damage] = field(default_factory=list)
    # FIFOs and the like: worth a line, but nothing is wrong with them.
    skipped: list[Skipped] = field(default_factory=list)
    cursors: dict[str, Cursor] = field(default_factory=dict)


class Sizes(Struct, frozen=True):
    """How much work goes into one task, and so into one part."""

    bytes: int = 16 * 1024 * 1024
    files: int = 500
    findings: int = 20_000


def scan_parts(
    sources: Iterable[str],
    *,
    as_files: bool = False,
    scheduler: str | None = None,
    done: Mapping[str, Cursor] = MappingProxyType({}),
    sizes: Sizes = Sizes(),  # noqa: B008 - frozen
) -> Generator[Part, None, None]:
    """Everything in the files, folders and URLs, in an order that does not depend on the workers.

    To resume, pass as `done` the cursors of all parts that were kept, later ones replacing earlier
    ones: exactly the rest follows. `as_files` reads archives as plain files. A source that does
    not exist raises InputError at once. Close the iterator to stop the workers early.
    """
    sources = list(sources)
    is_piped = STANDARD_INPUT in sources
    if is_piped and scheduler:
        raise UsageError("A cluster cannot read standard input. Name a file that its workers see.")
    addresses = find_sources(source for source in sources if source != STANDARD_INPUT)
    return _Scan(as_files, done, sizes).parts(addresses, is_piped, scheduler)


class _Scan:
    def __init__(self, as_files: bool, done: Mapping[str, Cursor], sizes: Sizes) -> None:
        self._as_files = as_files
        self._done = done
        self._sizes = sizes
        # The file whose slices are being taken, and where its next record is known to start.
        self._file: StoredFile | None = None
        self._reached = START

    def parts(
        self, addresses: list[str], is_piped: bool, scheduler: str | None
    ) -> Generator[Part, None, None]:
        with ExitStack() as stack:
            entries: Iterator[Entry] = chain.from_iterable(map(walk, addresses))
            if is_piped:
                entries = chain([_copy_standard_input(stack)], entries)
            tasks = self._tasks(entries)
            first = list(islice(tasks, 2))
            executor, width = Pool(_InProcess(), 1)
            # For a single task, starting a worker would take longer than the work.
            if scheduler or len(first) > 1:
                executor, width = stack.enter_context(worker_pool(scheduler))
            for task, harvests in map_in_order(executor, read_task, chain(first, tasks), 4 * width):
                yield from self._take(task, harvests, executor)

    def _tasks(self, entries: Iterator[Entry]) -> Iterator[Task]:
        """Gathers small files, and cuts large archives."""
        batch: list[Item] = []
        size = 0
        for item in chain.from_iterable(map(self._items, entries)):
            batch.append(item)
            size += item.file.size if isinstance(item, Slice) else 0
            if size >= self._sizes.bytes or len(batch) >= self._sizes.files:
                yield self._task(batch)
                batch, size = [], 0
        if batch:
            yield self._task(batch)

    def _items(self, entry: Entry) -> Iterator[Item]:
        if isinstance(entry, StoredFile):
            yield from self._slices(entry)
        elif _unread_key(entry) not in self._done:
            yield entry

    def _slices(self, file: StoredFile) -> Iterator[Slice]:
        cursor = self._done.get(file.key, START) if self._done else START
        if isinstance(cursor, str):
            return
        start = Position(*cursor)
        points = []
        if file.size > self._sizes.bytes and not self._as_files:
            points = [point for point in cut_points(file, self._sizes.bytes) if point > start]
        for begin, stop in pairwise([start, *points, END]):
            # A long record, or a failure, may have taken the reading past this slice already.
            if file is not self._file or self._reached < stop:
                yield Slice(file, begin, stop, is_guess=begin != start and begin.offset > 0)

    def _task(self, items: list[Item]) -> Task:
        return Task(items, self._as_files, self._sizes.findings)

    def _take(self, task: Task, harvests: list[Harvest], executor: Executor) -> Iterator[Part]:
        """Keeps each harvest that starts where the last one ended, and has the rest read again."""
        part = Part()
        unclaimed = iter(harvests)
        for piece in task.items:
            if not isinstance(piece, Slice):
                _add_unread(part, piece)
                continue
            harvest = next(unclaimed)
            if piece.file is not self._file:
                self._file, self._reached = piece.file, piece.start
            if self._reached < piece.stop and harvest.start == self._reached:
                self._add(part, piece.file, harvest)
            while self._reached < piece.stop:
                if part.cursors:
                    yield part
                    part = Part()
                rest = self._task([Slice(piece.file, self._reached, piece.stop)])
                self._add(part, piece.file, executor.submit(read_task, rest).result()[0])
        if part.cursors:
            yield part

    def _add(self, part: Part, file: StoredFile, harvest: Harvest) -> None:
        for finding in harvest.findings:
            if isinstance(finding, Damage):
                part.damages.append(finding)
            else:
                part.observations.append(finding)
        self._reached = harvest.end
        part.cursors[file.key] = FINISHED if harvest.end == END else list(harvest.end)


class _InProcess(Executor):
    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def _add_unread(part: Part, entry: Damage | Skipped) -> None:
    if isinstance(entry, Damage):
        part.damages.append(entry)
    else:
        part.skipped.append(entry)
    part.cursors[_unread_key(entry)] = FINISHED


def _unread_key(entry: Damage | Skipped) -> str:
    """Unlike any file's key, so that a resumed scan reads a file that has become readable."""
    return f"unread:{entry.source}"


def _copy_standard_input(stack: ExitStack) -> StoredFile:
    """Workers cannot share a pipe, and finding the record after a damaged one means going back."""
    copy = stack.enter_context(NamedTemporaryFile(prefix="filemend-"))  # noqa: SIM115
    with explained(f"copy standard input to {copy.name}"):
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
    return StoredFile(copy.name, copy.tell(), piped=True)
