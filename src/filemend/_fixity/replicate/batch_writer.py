"""What the writers to folders and to buckets share: threads, and the reading of a source."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from filemend._fixity.replicate.transfers import Batch, Manner, Place, Transfer
from filemend._fixity.writing.bounds import Top
from filemend._fixity.writing.copies import BadCopyError, Copy, admitted_copy, as_bad_copy
from filemend._fixity.writing.descriptors import FOLDER, READING, OpenFolder
from filemend._model.outcomes import WRITTEN
from filemend._sources.blobs import Chunks
from filemend._sources.storage.local_storage import open_for_reading

SECONDS_BETWEEN_REPORTS = 1

# Gives a transfer's copies to an action, until that reads one which is right.
OtherCopies = Callable[[Transfer, Callable[[Copy], None]], None]


class _StoppedError(Exception):
    pass


class BatchWriter:
    """It serves one batch, and asks no catalog. Threads move the bytes."""

    def __init__(self, batch: Batch, manner: Manner, threads: int) -> None:
        self.batch = batch
        self.manner = manner
        # Without it, a transfer whose source fails gets a reason and no outcome.
        self.other_copies: OtherCopies | None = None
        # Is told now and then how many bytes have been read.
        self.report: Callable[[int], None] = lambda read: None
        self._bytes_read = 0
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "filemend-writer")
        self._stack = ExitStack()
        self._tops: dict[Path, OpenFolder] = {}
        self._folders: dict[Path, int] = {}
        self._unreachable: dict[Path, BadCopyError] = {}

    def write(self) -> None:
        """Gives those that wait their outcomes, unless there is a fault."""
        with self.batch.as_a_whole(), self._stack, self._pool:
            self._write()

    # For each kind of storage

    def _write(self) -> None:
        raise NotImplementedError

    # For their use

    def _each(self, step: Callable[[Transfer], None], transfers: Sequence[Transfer]) -> None:
        """In threads."""
        waiting, batch = iter(transfers), self.batch

        def work() -> None:
            with suppress(_StoppedError):
                for transfer in waiting:
                    if not isinstance(batch.fault, KeyboardInterrupt | SystemExit):
                        batch.attempt(step, transfer)

        futures = [self._pool.submit(work) for _ in transfers[: self._threads]]
        try:
            while wait(futures, SECONDS_BETWEEN_REPORTS).not_done:
                self.report(self._bytes_read)
        except BaseException as error:
            batch.fault = error
            wait(futures)
            raise
        for future in futures:
            future.result()

    def _copy_all(
        self, is_needed: Callable[[Transfer], bool], put: Callable[[Transfer, Copy], None]
    ) -> None:
        """Threads try each file's likeliest copy. For the few where that fails, all are tried."""
        transfers, failed = self.batch.waiting(), list[Transfer]()
        for place in {one.source_folder for one in transfers if one.source_folder}:
            try:
                with as_bad_copy():
                    self._open_folder(place)
            except BadCopyError as error:
                self._unreachable[place.real] = error

        def use(transfer: Transfer, copy: Copy) -> None:
            if self.manner.dry_run:
                copy.verify()
                transfer.outcome = WRITTEN
            else:
                put(transfer, copy._replace(read=lambda: self._counted(copy.read())))

        def attempt(transfer: Transfer) -> None:
            if not self.batch.fault and is_needed(transfer):
                try:
                    with self._opened(transfer) as copy:
                        use(transfer, copy)
                except BadCopyError as error:
                    transfer.reason = f"{transfer.source}: {error}"
                    failed.append(transfer)

        self._each(attempt, transfers)
        for one in failed:
            if self.other_copies and not self.batch.fault:
                one.reason = None
                self.batch.attempt(partial(_through, self.other_copies, use), one)

    def _open_top(self, top: Top) -> OpenFolder:
        if top.path not in self._tops:
            self._tops[top.path] = self._stack.enter_context(top.entered())
        return self._tops[top.path]

    def _open_folder(self, place: Place) -> int:
        """It stays open for the batch. Only the caller's own thread may ask."""
        if place.real not in self._folders:
            opening = self._open_top(place.top).opened(place.real, FOLDER)
            self._folders[place.real] = self._stack.enter_context(opening)
        return self._folders[place.real]

    @contextmanager
    def _opened(self, transfer: Transfer) -> Iterator[Copy]:
        source, folder, descriptor = transfer.source, transfer.source_folder, None
        if source is None:
            raise BadCopyError("no copy is within reach")
        if folder and folder.real in self._unreachable:
            raise BadCopyError(str(self._unreachable[folder.real]))
        if folder:
            with as_bad_copy():
                # A link that was loaded as one is followed wherever it leads, as it was then.
                flags = READING & ~os.O_NOFOLLOW if source.link else READING
                name = str(source.path).rpartition("/")[2]
                descriptor = open_for_reading(name, flags, self._folders[folder.real])
        try:
            with admitted_copy(transfer.wanted, source, None, descriptor) as copy:
                yield copy
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            if self.batch.fault:
                raise _StoppedError
            self._bytes_read += len(chunk)
            yield chunk


def _through(copies: OtherCopies, use: Callable[[Transfer, Copy], None], one: Transfer) -> None:
    copies(one, partial(use, one))
