"""Reads whole sources in parallel, and hands on what it finds in order, in resumable batches."""

import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice, pairwise
from tempfile import NamedTemporaryFile
from typing import Final, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from filemend._http.policy import request_policy
from filemend._model.digests import asked_for
from filemend._model.errors import UsageError
from filemend._model.messages import Notice, Progress, Watcher
from filemend._model.observation import Observation
from filemend._model.table import as_tuple
from filemend._rules.exclusions import is_excluded
from filemend._sources.damage import ARCHIVED_OBJECT, IS_ARCHIVED, UNREADABLE, Damage, Skipped
from filemend._sources.hashing import USUAL_ALGORITHMS, with_usual
from filemend._sources.scan.hard_links import HardLinks
from filemend._sources.scan.pronom_identification import require_siegfried
from filemend._sources.scan.slices import (
    END,
    START,
    HardLink,
    Item,
    RecordPosition,
    ScanTask,
    Slice,
    SliceResult,
    current_version,
    cut_points,
    read_slice,
    read_task,
)
from filemend._sources.storage.addresses import (
    FolderEntry,
    ReadOptions,
    SourceFile,
    find_sources,
    walk,
)
from filemend._sources.storage.web_session import WebSession
from filemend._system.cluster import log_notices, watching_clusters
from filemend._system.filesystem import STANDARD_INPUT, wrap_os_errors
from filemend._system.processes import WorkerDiedError, Workers

FINISHED: Final = "finished"

# Where the reading of one file goes on: a position, and the version of the file that it is in.
# It survives a round trip through JSON.
Cursor = Sequence[int] | Literal["finished"]

# By a volume's name, whether the machine that asks has that volume. Each must pickle.
VolumeTests = Mapping[str, Callable[[], bool]]
# By a volume's name, how many of its files may be read at once, if there is a limit.
ReaderLimits = Callable[[str | None], int | None]

_TASKS_AHEAD_PER_WORKER = 4

# One for each slice of a task. A slice that no worker survives has damage instead.
_TaskResults = Sequence[SliceResult | Damage]


class ScanBatch(Struct):
    """What one step of a scan found, and how far it came in each file."""

    observations: list[Observation] = field(default_factory=list)
    damages: list[Damage] = field(default_factory=list)
    # FIFOs and the like: worth a line, but nothing is wrong with them.
    skipped: list[Skipped] = field(default_factory=list)
    cursors: dict[str, Cursor] = field(default_factory=dict)
    # The machines of a cluster that lacked a volume. This process has read their files.
    lacking_hosts: set[str] = field(default_factory=set)


class BatchLimits(Struct, frozen=True):
    """How much work goes into one task, and so into one batch."""

    bytes: int = 16 * 1024 * 1024
    files: int = 500
    found: int = 20_000


def scan(
    sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    as_files: bool = False,
    exclude: Iterable[str] = (),
    digests: Iterable[str] = (),
    pronom: bool = False,
    scheduler: str | None = None,
    request_rates: Mapping[str, float] | None = None,
    timeout: float | None = None,
    watch: Watcher | None = None,
) -> Generator[Observation, None, None]:
    """An observation for each file and capture in one source or several, as `filemend scan` gives.

    A source that does not exist raises InputError at once. What is damaged, unreadable or skipped
    is named in a `Notice` to `watch`, or without one in a warning of the logger `filemend`, and the
    rest is still read. Closing or dropping the iterator ends its workers.
    `digests=["sha512"]` and `pronom` ask for those values too.
    """
    if hasattr(sources, "read"):
        raise UsageError("`scan` takes paths and URLs, not an open file.")
    names, patterns = map(os.fsdecode, as_tuple(sources)), as_tuple(exclude)
    session = WebSession(request_policy(request_rates, timeout))
    batches = session.run(
        scan_batches,
        names,
        as_files=as_files,
        algorithms=with_usual(asked_for(digests)),
        pronom=pronom,
        exclude=patterns,
        scheduler=scheduler,
    )
    return _observations(batches, watch or log_notices)


def scan_batches(
    sources: Iterable[str],
    *,
    as_files: bool = False,
    algorithms: tuple[str, ...] = USUAL_ALGORITHMS,
    pronom: bool = False,
    exclude: Sequence[str] = (),
    scheduler: str | None = None,
    cursor_of: Callable[[str], Cursor | None] | None = None,
    leaves_out: Callable[[str], bool] | None = None,
    choose: Callable[[SourceFile], SourceFile | None] | None = None,
    volume_tests: VolumeTests | None = None,
    limits: BatchLimits = BatchLimits(),  # noqa: B008 - frozen
) -> Generator[ScanBatch, None, None]:
    """Everything in the files, folders and URLs, in an order that does not depend on the workers.

    To resume, have `cursor_of` give the latest cursor under a key among the batches that were kept:
    exactly the rest follows. A file whose name `leaves_out` accepts is never opened. `as_files`,
    `algorithms` and `pronom` are as in `ReadOptions`. A source that does not exist raises
    InputError at once. Close the iterator to stop the workers early. It keeps the current
    `WebSession`. `choose` may give a file other options, or leave it out.
    """
    if pronom:
        require_siegfried()
    sources = list(sources)
    is_piped = STANDARD_INPUT in sources
    if is_piped and scheduler:
        raise UsageError("A cluster cannot read standard input. Name a file that its workers see.")
    session = WebSession.current()
    addresses = session.run(find_sources, (name for name in sources if name != STANDARD_INPUT))
    entries: Iterator[FolderEntry] = chain.from_iterable(
        walk(top, partial(is_excluded, top=top, patterns=tuple(exclude))) for top in addresses
    )
    if leaves_out:
        entries = (entry for entry in entries if not leaves_out(_name_of(entry)))
    options = ReadOptions(algorithms, as_file=as_files, pronom=pronom)
    entries = (replace(e, options=options) if isinstance(e, SourceFile) else e for e in entries)
    if choose:
        entries = filter(None, (choose(e) if isinstance(e, SourceFile) else e for e in entries))
    piped = options if is_piped else None
    return session.iterate(
        _Scan(cursor_of, limits, volume_tests).batches(entries, piped, scheduler)
    )


def scan_files(
    entries: Iterable[FolderEntry],
    *,
    scheduler: str | None = None,
    volume_tests: VolumeTests | None = None,
    readers: ReaderLimits | None = None,
) -> Generator[ScanBatch, None, None]:
    """As `scan_batches`, for files that the caller has found, each read by its own `options`.

    A file's `size` serves only to share out the work. One that is absent gives a `Damage`.
    """
    scan = _Scan(None, BatchLimits(), volume_tests)
    return WebSession.current().iterate(scan.batches(iter(entries), None, scheduler, readers))


def reported(batches: Iterable[ScanBatch], watch: Watcher) -> Iterator[ScanBatch]:
    """The same batches, each once `watch` has heard of its damage and of the progress."""
    count = 0
    for batch in batches:
        for unread in (*batch.skipped, *batch.damages):
            watch(Notice(message=str(unread)))
        count += len(batch.observations)
        watch(Progress(phase="reading sources", done=count))
        yield batch


class _Scan:
    def __init__(
        self,
        cursor_of: Callable[[str], Cursor | None] | None,
        limits: BatchLimits,
        volume_tests: VolumeTests | None,
    ) -> None:
        self._cursor_of = cursor_of
        self._limits = limits
        self._volume_tests = volume_tests or {}
        self._links = HardLinks()
        # The file whose slices are being taken, and where its next record is known to start.
        self._file: SourceFile | None = None
        self._reached = START
        self._version: int | None = None

    def batches(
        self,
        entries: Iterator[FolderEntry],
        piped: ReadOptions | None,
        scheduler: str | None,
        readers: ReaderLimits | None = None,
    ) -> Generator[ScanBatch, None, None]:
        """With `piped`, standard input is read first, by those options."""
        with ExitStack() as stack:
            if piped:
                entries = chain([_copy_standard_input(stack, piped)], entries)
            done = _read_tasks(self._tasks(entries), scheduler, readers)
            for task, results in stack.enter_context(closing(done)):
                yield from self._take(task, results)

    def _tasks(self, entries: Iterator[FolderEntry]) -> Iterator[ScanTask]:
        """Gathers small files, and cuts large archives."""
        items: list[Item] = []
        size = 0
        for item in chain.from_iterable(map(self._items, entries)):
            items.append(item)
            size += item.file.size if isinstance(item, Slice) else 0
            if size >= self._limits.bytes or len(items) >= self._limits.files:
                yield self._task(items)
                items, size = [], 0
        if items:
            yield self._task(items)

    def _task(self, items: list[Item]) -> ScanTask:
        tests = (self._volume_tests.get(name) for name in _volumes_of(items) if name)
        return ScanTask(items, self._limits.found, tuple(filter(None, tests)))

    def _items(self, entry: FolderEntry) -> Iterator[Item]:
        if isinstance(entry, SourceFile):
            yield from self._slices(entry)
        elif not (self._cursor_of and self._cursor_of(_unread_key(entry))):
            yield entry

    def _slices(self, file: SourceFile) -> Iterator[Slice | HardLink]:
        cursor = self._cursor_of(file.key) if self._cursor_of else None
        if isinstance(cursor, str):
            return
        start = START
        # A position means nothing in a file that has changed.
        if cursor and cursor[3] == current_version(file):
            start = RecordPosition(*cursor[:3])
        points = []
        if file.size > self._limits.bytes and not file.options.as_file:
            points = [point for point in cut_points(file, self._limits.bytes) if point > start]
        if start == START and not points:
            yield self._links.later_name(file) or Slice(file)
            return
        for begin, stop in pairwise([start, *points, END]):
            # A long record, or a failure, may have taken the reading past this slice already.
            if file is not self._file or self._reached < stop:
                yield Slice(file, begin, stop, is_guess=begin != start and begin.offset > 0)

    def _take(self, task: ScanTask, results: _TaskResults) -> Iterator[ScanBatch]:
        """Keeps each result that starts where the last one ended, and reads what is left."""
        batch = ScanBatch()
        unclaimed = iter(results)
        for piece in task.items:
            if isinstance(piece, Slice):
                result = next(unclaimed)
            elif isinstance(piece, HardLink):
                result = self._links.result_of(piece) or SliceResult(None, START, [])
                piece = Slice(piece.file)
            else:
                _add_unread(batch, piece)
                continue
            if piece.file is not self._file:
                self._file, self._reached, self._version = piece.file, piece.start, None
            if isinstance(result, Damage):
                result = SliceResult(self._reached, END, [result])
            if result.lacking_host:
                batch.lacking_hosts.add(result.lacking_host)
            is_same_file = self._version is None or result.version in (None, self._version)
            if self._reached < piece.stop and result.start == self._reached and is_same_file:
                self._add(batch, piece.file, result)
            if self._reached < piece.stop:
                if batch.cursors or batch.lacking_hosts:
                    yield batch
                    batch = ScanBatch()
                rest = Slice(piece.file, self._reached, piece.stop, version=self._version)
                yield from self._read_rest(rest)
        if batch.cursors:
            yield batch

    def _read_rest(self, piece: Slice) -> Iterator[ScanBatch]:
        """Reads in this process, which would only wait for a worker, and can keep the file open.

        Each new call would have to decompress an archive that is one frame from its start.
        """
        with closing(read_slice(piece, self._limits.found)) as results:
            for result in results:
                batch = ScanBatch()
                self._add(batch, piece.file, result)
                yield batch

    def _add(self, batch: ScanBatch, file: SourceFile, result: SliceResult) -> None:
        for one in result.found:
            if not isinstance(one, Damage):
                batch.observations.append(one)
            elif IS_ARCHIVED in one.cause:
                batch.skipped.append(Skipped(one.source, ARCHIVED_OBJECT))
            else:
                batch.damages.append(one)
        self._links.remember(file, result)
        self._reached = result.end
        self._version = None if result.end == START else result.version
        is_done = result.end == END
        batch.cursors[file.key] = FINISHED if is_done else [*result.end, result.version or 0]


def _read_tasks(
    tasks: Iterator[ScanTask], scheduler: str | None, readers: ReaderLimits | None
) -> Generator[tuple[ScanTask, _TaskResults], None, None]:
    """Close the iterator to stop the workers early."""
    first = list(islice(tasks, 2))
    # For a single task, starting a worker would take longer than the work.
    if len(first) < 2 and not scheduler:
        yield from ((task, read_task(task)) for task in first)
        return
    with WebSession.current().worker_pool(scheduler) as (executor, width, _):
        begun: deque[tuple[ScanTask, Future[list[SliceResult]]]] = deque()
        for task in chain(first, tasks):
            limits = map(readers, _volumes_of(task.items)) if readers else ()
            most = min(filter(None, limits), default=width)
            while len(begun) >= (most if most < width else _TASKS_AHEAD_PER_WORKER * width):
                yield _awaited(*begun.popleft())
            begun.append((task, executor.submit(read_task, task)))
        while begun:
            yield _awaited(*begun.popleft())


def _volumes_of(items: list[Item]) -> set[str | None]:
    return {one.file.volume for one in items if isinstance(one, Slice)}


def _awaited(task: ScanTask, future: Future[list[SliceResult]]) -> tuple[ScanTask, _TaskResults]:
    try:
        return task, future.result()
    except WorkerDiedError:
        return task, list(_read_one_by_one(task))


def _read_one_by_one(task: ScanTask) -> Iterator[SliceResult | Damage]:
    """In a new worker, as whatever killed one of the pool's may have killed its others too."""
    with Workers(1) as worker:
        for piece in task.items:
            if isinstance(piece, Slice):
                try:
                    alone = replace(task, items=[piece])
                    yield from worker.submit(WebSession.current().run, read_task, alone).result()
                except WorkerDiedError:
                    cause = f"{UNREADABLE} (two workers died on it; is the memory full?)"
                    yield Damage(piece.file.name, None, cause)


def _observations(
    batches: Generator[ScanBatch, None, None], watch: Watcher
) -> Generator[Observation, None, None]:
    def next_batch() -> ScanBatch | None:
        with watching_clusters(watch):
            return next(batches, None)

    with closing(batches):
        for batch in reported(iter(next_batch, None), watch):
            yield from batch.observations


def _name_of(entry: FolderEntry) -> str:
    return entry.name if isinstance(entry, SourceFile) else entry.source


def _add_unread(batch: ScanBatch, entry: Damage | Skipped) -> None:
    if isinstance(entry, Damage):
        batch.damages.append(entry)
    else:
        batch.skipped.append(entry)
    batch.cursors[_unread_key(entry)] = FINISHED


def _unread_key(entry: Damage | Skipped) -> str:
    """Unlike any file's key, so that a resumed scan reads a file that has become readable."""
    return f"unread:{entry.source}"


def _copy_standard_input(stack: ExitStack, options: ReadOptions) -> SourceFile:
    """Workers cannot share a pipe, and finding the record after a damaged one means going back."""
    copy = stack.enter_context(NamedTemporaryFile(prefix="filemend-"))  # noqa: SIM115
    with wrap_os_errors(f"copy standard input to {copy.name}"):
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
    return SourceFile(copy.name, copy.tell(), piped=True, options=options)
