"""Has batches written, by workers if there are any, and takes their results in order.

Of a worker's results only the successes count. Whatever else it has met may be due to its machine,
so the command tries that again with the same writer, and it alone says what is wrong with a path.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from filemend._fixity.replicate.batch_writer import SECONDS_BETWEEN_REPORTS
from filemend._fixity.replicate.mirror_folders import MirrorFolders
from filemend._fixity.replicate.mirror_links import deal_with_link
from filemend._fixity.replicate.shares import Made, Share, ShareReport, write_share
from filemend._fixity.replicate.transfer_sources import TransferSources
from filemend._fixity.replicate.transfers import (
    MOST_BYTES,
    UNKNOWN_BYTES,
    Batch,
    Manner,
    Transfer,
    files_at_once,
)
from filemend._fixity.writing.bounds import Bounds
from filemend._fixity.writing.descriptors import LeftAloneError
from filemend._fixity.writing.sources import NoGoodCopyError
from filemend._model.file import known_size
from filemend._model.location import Location
from filemend._model.messages import Notice, Watcher, printable
from filemend._model.outcomes import ADOPTED, REFUSED, WRITTEN
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.interface import FileStatus
from filemend._sources.storage.registry import storage_of, writer_of
from filemend._store.records import FolderAccess, StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.cluster import WorkerPool
from filemend._system.mounts import is_spinning
from filemend._system.processes import WorkerDiedError

_THREADS = 8
_LOCATIONS_READ_FOR_EACH = 4


class WrittenBatch(NamedTuple):
    batch: Batch
    # The copies that did not have their file's bytes, each with its modification time.
    bad_copies: list[tuple[StoredLocation, str | None]]
    # The owners and modes of the folders that are finished.
    folders: dict[str, FolderAccess]


class _Begun(NamedTuple):
    batch: Batch
    share: Share
    future: Future[ShareReport] | None


class Dispatcher:
    def __init__(
        self,
        store: SqlStore,
        bounds: Bounds,
        manner: Manner,
        watch: Watcher,
        report: Callable[[int], None],
    ) -> None:
        """`report` is told now and then how many bytes have been copied."""
        self._store = store
        self._bounds = bounds
        self._manner = manner
        self._watch = watch
        self._report = report
        self._sources = TransferSources(store, bounds)
        self._folders = MirrorFolders(bounds, self._sources, manner)
        # By a volume's id.
        self._witnesses: dict[int, tuple[str, FileStatus]] = {}
        self._named_hosts: set[str] = set()
        self._bytes = 0

    def written(self, batches: Iterable[Batch], pool: WorkerPool | None) -> Iterator[WrittenBatch]:
        """Each batch is prepared before the last has ended, so the folders of both stay open."""
        begun: deque[_Begun] = deque()
        for batch in batches:
            share = self._prepare(batch)
            most = pool.width + 1 if pool and share.threads > 1 else 1
            while begun and (len(begun) >= most or len(self._folders) > 2 * files_at_once()):
                yield self._end(*begun.popleft())
            begun.append(self._send(batch, share, pool) if pool else _Begun(batch, share, None))
        while begun:
            yield self._end(*begun.popleft())

    def close(self) -> None:
        self._folders.close()

    def _prepare(self, batch: Batch) -> Share:
        """Gives a share that has no transfers yet."""
        volume, waiting = batch.volume, batch.waiting()
        with batch.as_a_whole(), self._sources.looking():
            if batch.is_for_bucket and volume.id and waiting:
                self._bounds.require_online(volume)
            elif not (batch.is_for_bucket or self._manner.dry_run):
                batch.each(partial(self._folders.make_for, batch))
            batch.each(self._sources.choose)
        ends = [volume.address, *(str(one.source.path) for one in waiting[:1] if one.source)]
        # Several files at once would only keep its head moving.
        threads = 1 if any(not is_remote(one) and is_spinning(one) for one in ends) else _THREADS
        return Share(volume, [], self._manner, threads, os.geteuid(), writer_of(volume.address))

    def _send(self, batch: Batch, share: Share, pool: WorkerPool) -> _Begun:
        """Links are for the command, as what they lead to must be in place."""
        # Threads are enough for large files, and only here can their progress be told.
        if not pool.shared and batch.bytes >= MOST_BYTES:
            return _Begun(batch, share, None)
        plain = [one for one in batch.waiting() if one.source and not one.model.link]
        if plain and batch.is_for_bucket and batch.volume.id not in self._witnesses:
            first = Batch(batch.volume, [min(plain, key=lambda one: one.wanted.size or 0)])
            self._write_here(first, share)
            batch.fault, plain = first.fault, [one for one in plain if not one.outcome]
        witness = self._witnesses.get(batch.volume.id)
        if batch.fault or not plain or (batch.is_for_bucket and not witness):
            return _Begun(batch, share, None)
        share = replace(share, transfers=plain, witness=witness)
        return _Begun(batch, share, pool.executor.submit(write_share, share))

    def _end(self, batch: Batch, share: Share, future: Future[ShareReport] | None) -> WrittenBatch:
        host, results = self._awaited(future) if future else ShareReport("", [])
        left: list[tuple[Transfer, Location | None, str]] = []
        for one, result in zip(share.transfers, results):
            if isinstance(result, Made):
                one.outcome, one.status, one.set_aside = result
                one.seen = self._seen(batch, one)
            if not one.seen:
                one.give_up(None, None)
                why = result if isinstance(result, str) else "what it wrote is not to be seen here"
                left.append((one, one.source, why))
        if batch.waiting():
            self._write_here(batch, share)
        folders = {}
        with batch.as_a_whole():
            folders = self._folders.finish(batch)
        for one, source, why in left:
            if one.outcome == WRITTEN and one.source is source and host not in self._named_hosts:
                self._named_hosts.add(host)
                message = (
                    f"A worker on {host} could not copy its share ({why}), so it is done here."
                )
                self._watch(Notice(message=printable(message)))
        self._bytes += batch.bytes
        return WrittenBatch(batch, list(self._sources.take_bad_copies().values()), folders)

    def _awaited(self, future: Future[ShareReport]) -> ShareReport:
        while wait([future], SECONDS_BETWEEN_REPORTS).not_done:
            self._report(self._bytes)
        try:
            return future.result()
        except WorkerDiedError:
            return ShareReport("", [])

    def _write_here(self, batch: Batch, share: Share) -> None:
        with batch.as_a_whole(), self._sources.looking():
            if self._manner.dry_run and not self._manner.is_repair:
                batch.each(self._foresee)
                return
            if not (batch.is_for_bucket or self._manner.dry_run):
                batch.each(partial(self._link, batch, self._store.volumes.layout().by_id))
            writer = share.writer_for(batch)
            writer.other_copies = self._sources.use_any
            writer.report = lambda read: self._report(self._bytes + read)
            writer.write()
        for one in batch.transfers:
            if one.status and not (one.seen or self._manner.dry_run):
                one.seen = self._seen(batch, one)
                if not one.seen:
                    one.give_up(REFUSED, "it was changed meanwhile")

    def _link(self, batch: Batch, volumes: dict[int, StoredVolume], transfer: Transfer) -> None:
        original = volumes[transfer.model.volume_id].address
        deal_with_link(transfer, self._folders.of(batch, transfer), original, self._bounds)

    def _seen(self, batch: Batch, transfer: Transfer) -> Location | None:
        if not batch.is_for_bucket:
            return self._folders.seen(batch, transfer)
        assert transfer.status is not None
        self._witnesses.setdefault(batch.volume.id, (transfer.path, transfer.status))
        return Location(path=transfer.path, modified=transfer.status.modified)

    def _foresee(self, transfer: Transfer) -> None:
        """Reads nothing, so it goes by the catalog and by the size of what is there."""
        size = _size_at(transfer.path)
        if size is not None and not transfer.outdated:
            if known_size(transfer.wanted) not in (None, size):
                raise LeftAloneError(UNKNOWN_BYTES)
            transfer.outcome = ADOPTED
        elif transfer.source or self._sources.has_record(transfer):
            transfer.outcome = WRITTEN
        else:
            raise NoGoodCopyError("each of its copies is offline, or has failed its last check")


def gathered(store: SqlStore, batches: Iterable[WrittenBatch], most: int) -> Iterator[WrittenBatch]:
    """What is to be committed at once, which is about `most` entries at the most.

    An edit reads all of its file's locations. So where thousands of files are identical, a batch
    waits for the next ones, until the commit is worth that.
    """
    held: WrittenBatch | None = None
    for one in batches:
        if held and (one.batch.fault or one.batch.volume.id != held.batch.volume.id):
            yield held
        elif held:
            one = _joined(held, one)
        batch, held = one.batch, None
        files = sorted({transfer.model.file for transfer in batch.transfers if transfer.seen})
        too_many = _LOCATIONS_READ_FOR_EACH * batch.size
        is_due = batch.fault or batch.size >= most or batch.bytes >= MOST_BYTES
        if is_due or store.locations.count_of_files(files, limit=too_many) < too_many:
            yield one
        else:
            held = one
    if held:
        yield held


def _joined(first: WrittenBatch, second: WrittenBatch) -> WrittenBatch:
    a, b = first.batch, second.batch
    bad_copies = {one[0].number: one for one in (*first.bad_copies, *second.bad_copies)}
    batch = Batch(b.volume, a.transfers + b.transfers, a.size + b.size)
    return WrittenBatch(batch, list(bad_copies.values()), first.folders | second.folders)


def _size_at(path: str) -> int | None:
    try:
        return storage_of(path).status(path).size
    except FileNotFoundError:
        return None
