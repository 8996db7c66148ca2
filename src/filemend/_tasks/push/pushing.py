"""The push job and its undo. `_TARGETS` registers each kind of target.

Staging lists the writes in the job's folder. Each is then recorded in the catalog, made, and marked
as made, in that order. So whenever the job is killed, the catalog has all that it may have changed.
"""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, ClassVar

from msgspec import Struct, convert, to_builtins

from filemend._engine.plans import Plan
from filemend._engine.review import close_targets
from filemend._engine.task import Planner, Run, Task, Window, WorkSize
from filemend._model.errors import UsageError
from filemend._model.job import PUSH, UNDO_PUSH, Write
from filemend._model.messages import Notice, Progress, counted, printable
from filemend._model.outcomes import ALREADY_UNDONE, COMPLETE, KEPT, REFUSED, WRITTEN
from filemend._model.selection import Selection
from filemend._sources.storage.addresses import find_sources, shown
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import atomic_write, wrap_os_errors
from filemend._tasks.push.bag_manifests import BagTarget
from filemend._tasks.push.s3_content_types import S3Target
from filemend._tasks.push.target import RefusedError, Target, Unwritten, WriteResult
from filemend._tasks.push.volume_guard import VolumeGuard
from filemend._tasks.push.written_files import WrittenFile, plan_written
from filemend._tasks.undo import Undo, require_stopped, require_unmoved

_TARGETS: dict[str, type[Target]] = {kind.name: kind for kind in (S3Target, BagTarget)}

_MOVED = "its volume has moved since"
_LIST_NAME = "writes.jsonl"
# Of the list. That is a few hundred objects, or one large bag.
_WINDOW_BYTES = 64 * 1024


class _Entry(Struct, frozen=True, omit_defaults=True):
    """A line of the list, which has one or the other."""

    write: Write | None = None
    unwritten: Unwritten | None = None


class _Writing(Task[SqlStore], frozen=True):
    needs_sql: ClassVar[bool] = True
    # The outcomes of a write that finds something else in its place, and of one that is needless.
    if_refused: ClassVar[str]
    if_needless: ClassVar[str]

    def entries(self, run: Run[SqlStore]) -> Generator[Write | Unwritten]:
        raise NotImplementedError

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        if run.options.submit:
            raise UsageError(f"`{self.kind}` makes no edits to review. Try it with --dry-run.")
        count = writes = 0
        with atomic_write(run.folder / _LIST_NAME) as stream, closing(self.entries(run)) as entries:
            while writes != run.options.limit and (one := next(entries, None)):
                entry = _Entry(write=one) if isinstance(one, Write) else _Entry(unwritten=one)
                # The standard library's JSON keeps a path that is not UTF-8, as escapes.
                stream.write(f"{json.dumps(to_builtins(entry))}\n".encode())
                count, writes = count + 1, writes + isinstance(one, Write)
                run.watch(Progress(phase="planning writes", done=count))
        return WorkSize(count)

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        """A cursor is an offset in the list. That of a line is also the number of its write."""
        path, offset = run.folder / _LIST_NAME, cursor or 0
        while True:
            with wrap_os_errors(f"read {path}"), path.open("rb") as stream:
                stream.seek(offset)
                lines = stream.readlines(_WINDOW_BYTES)[: run.window_size]
            if not lines:
                return
            writes, results, files = {}, [], list[WrittenFile]()
            for line in lines:
                entry = convert(json.loads(line), _Entry)
                if entry.write:
                    writes[offset] = entry.write
                elif entry.unwritten:
                    results.append(entry.unwritten)
                offset += len(line)
            if run.options.dry_run:
                for write in writes.values():
                    run.watch(Notice(message=f"Would write {described(write)}"))
            elif writes:
                results += self._make(run, writes)
                refused = {one.path for one in results if one.reason}
                for write in (one for one in writes.values() if one.path not in refused):
                    files += _TARGETS[write.target]().files_in(write, run.store)
            yield Window((len(lines), results, files), len(lines), offset)

    def planner(self, run: Run[SqlStore]) -> Planner[SqlStore]:
        return _plan

    def finish(self, run: Run[SqlStore]) -> None:
        assert run.job_id is not None
        with run.store.reading():
            writes = run.store.writes.of_job(run.job_id)
            losses = Counter(_TARGETS[one.target]().loss_in(one) for one in writes)
        for loss, count in losses.items():
            if loss:
                run.notes.append(f"The server did not keep {loss} in {counted(count, 'write')}.")

    def plans_ahead(self) -> bool:
        return False

    def _make(self, run: Run[SqlStore], writes: dict[int, Write]) -> Iterator[Unwritten]:
        """Gives those of the writes that it does not make."""
        store, job = run.store, run.job_id
        assert job is not None
        earlier = store.writes.states(job, min(writes))
        store.writes.begin(job, {at: one for at, one in writes.items() if at not in earlier})
        due = {at: one for at, one in writes.items() if earlier.get(at) != "made"}
        results = list(zip(due, _attempts(list(due.values()), VolumeGuard(store))))
        with store.writing():
            for at, result in results:
                write = writes[at]
                if isinstance(result, RefusedError):
                    store.writes.end(job, at, "unmade", write.after)
                    yield Unwritten(write.path, self.if_refused, str(result))
                elif result.has_written or earlier.get(at) == "begun":
                    store.writes.end(job, at, "made", result.after)
                else:
                    store.writes.end(job, at, "unmade", write.after)
                    yield Unwritten(write.path, self.if_needless)
                if isinstance(result, WriteResult) and result.modified:
                    store.locations.note_modified(write.path, result.modified)


class Push(_Writing, frozen=True):
    kind: ClassVar[str] = PUSH
    if_refused: ClassVar[str] = REFUSED
    if_needless: ClassVar[str] = COMPLETE
    # Addresses, of which none lies within another.
    sources: tuple[str, ...]
    selection: Selection
    digests: tuple[str, ...] = ()
    allows_scriptable: bool = False

    def description(self) -> str:
        return f"Make {', '.join(map(shown, self.sources))} agree with the catalog."

    def input_paths(self) -> tuple[str, ...]:
        return self.sources

    def check(self, store: SqlStore) -> None:
        if not self.sources:
            raise UsageError("Name what to write to.")
        for source in self.sources:
            _kind_of(source)().check(source, self.digests)

    def entries(self, run: Run[SqlStore]) -> Generator[Write | Unwritten]:
        kinds = map(_kind_of, self.sources)
        targets = {kind: kind(allows_scriptable=self.allows_scriptable) for kind in kinds}
        selection = self.selection.checking_keys()
        try:
            for source in self.sources:
                target = targets[_kind_of(source)]
                yield from target.plan(run.store, source, selection, self.digests, run.watch)
        finally:
            run.notes += (note for target in targets.values() for note in target.notes())


class UndoPush(_Writing, frozen=True):
    """Its own writes are recorded too, so it can be undone in turn."""

    kind: ClassVar[str] = UNDO_PUSH
    if_refused: ClassVar[str] = KEPT
    if_needless: ClassVar[str] = ALREADY_UNDONE
    target: int

    def description(self) -> str:
        return Undo(self.target).description()

    def undoes(self) -> int:
        return self.target

    def check(self, store: SqlStore) -> None:
        Undo(self.target).check(store)

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        if run.options.limit is not None:
            raise UsageError("A push is undone whole, without --limit.")
        run.staged = self._progress_of_target(run)
        return super().stage(run)

    def entries(self, run: Run[SqlStore]) -> Generator[Write | Unwritten]:
        guard = VolumeGuard(run.store)
        with run.store.reading(), closing(run.store.writes.of_job(self.target)) as writes:
            for one in writes:
                write = _TARGETS[one.target]().followed(one, self.target, guard)
                yield write.reversed() if write else Unwritten(one.path, KEPT, _MOVED)

    def windows(self, run: Run[SqlStore], cursor: Any) -> Iterator[Window]:
        require_unmoved(run, self.target, self._progress_of_target(run))
        return super().windows(run, cursor)

    def finish(self, run: Run[SqlStore]) -> None:
        assert run.job_id is not None
        super().finish(run)
        run.notes += close_targets(run.store, run.store.jobs.get(run.job_id))

    def _progress_of_target(self, run: Run[SqlStore]) -> str:
        require_stopped(run, self.target)
        return run.store.jobs.get(self.target).updated


def described(write: Write) -> str:
    return printable(f"{shown(write.path)}: {_TARGETS[write.target]().describe(write)}")


def _kind_of(source: str) -> type[Target]:
    for kind in _TARGETS.values():
        if kind.takes(source):
            return kind
    # A bag whose disk has failed does not look like one.
    find_sources([source])
    raise UsageError(f"Cannot push to {shown(source)}: it is neither an s3:// URL nor a bag.")


def _attempts(writes: list[Write], guard: VolumeGuard) -> Iterator[WriteResult | RefusedError]:
    """One at a time until one has worked, so that a faulty server is found out at little cost."""
    waiting, attempt = iter(writes), partial(_attempt, guard)
    for result in map(attempt, waiting):
        yield result
        if isinstance(result, WriteResult) and result.has_written:
            break
    threads = min((_TARGETS[one.target].concurrency for one in writes), default=1)
    with ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 else map)(attempt, waiting)


def _attempt(guard: VolumeGuard, write: Write) -> WriteResult | RefusedError:
    try:
        return _TARGETS[write.target]().write(write, guard)
    except RefusedError as refusal:
        return refusal


def _plan(
    store: SqlStore, payload: tuple[int, list[Unwritten], list[WrittenFile]], plan: Plan
) -> None:
    entries, unwritten, files = payload
    if files:
        plan_written(store, files, plan)
    plan.counts[WRITTEN] += entries - len(unwritten)
    for one in unwritten:
        if one.reason:
            plan.reject_path(shown(one.path), one.outcome, printable(one.reason))
        else:
            plan.counts[one.outcome] += 1
