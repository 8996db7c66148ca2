"""The indexes and services that an operator has named for a job, and a finder for each."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile

from msgspec import Struct

from filemend._fetch.cdx_index import ArchiveFolders, IndexFinder, IndexStamps, ReadAhead
from filemend._fetch.dispatcher import Dispatcher
from filemend._fetch.finder import ChainedStampFinder, Finder, StampFinder
from filemend._fetch.http_client import AddressGuard
from filemend._fetch.index_table import IndexTable, index_identity, open_index_table
from filemend._fetch.live_web import LiveFinder
from filemend._fetch.wayback import WaybackFinder, WaybackService
from filemend._http.policy import DEFAULT_POLICY, RequestPolicy
from filemend._model.credentials import without_credentials
from filemend._model.errors import UsageError
from filemend._model.messages import Watcher
from filemend._sources.damage import Damage
from filemend._sources.storage.addresses import address_of, find_sources, is_remote, shown
from filemend._sources.storage.web_session import WebSession
from filemend._system.cluster import WorkerPool
from filemend._system.filesystem import STANDARD_INPUT
from filemend._system.processes import DaemonThreads, Workers

_LOCAL_REQUESTS_AT_ONCE = 16


def absolute_addresses(sources: Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    """Paths and URLs that mean the same in any working folder."""
    names = [os.fspath(source) for source in sources]
    if not all(names):
        raise UsageError("A source's name cannot be empty.")
    return tuple(name if name == STANDARD_INPUT else address_of(name) for name in names)


class FetchOptions(Struct, frozen=True, kw_only=True):
    """Jobs store it as JSON. `indexes` and `folders` are `absolute_addresses`."""

    indexes: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    wayback: str | None = None
    live: bool = False
    allowed_networks: tuple[str, ...] = ()
    policy: RequestPolicy = DEFAULT_POLICY
    scheduler: str | None = None
    # The optional digests to compute of all bytes, and not only for a file that has one.
    digests: tuple[str, ...] = ()

    @property
    def are_named(self) -> bool:
        return bool(self.indexes) or self.uses_network

    @property
    def uses_network(self) -> bool:
        return self.wayback is not None or self.live

    def check(self) -> None:
        """Raises for what can be seen to be wrong without reading or asking anything."""
        for index in self.indexes:
            if is_remote(index):
                raise UsageError(f"An index must be a local file. Download {shown(index)} first.")
            if index != STANDARD_INPUT:
                find_sources([index])
        ArchiveFolders(self.folders)
        self.names()

    def names(self) -> list[str]:
        """A name for each finder, in the order in which they are tried.

        It differs wherever the same search could come out differently, so earlier outcomes are
        remembered under it.
        """
        names = []
        if self.indexes:
            parts = [
                # Nothing tells whether a pipe brings the same index as last time.
                index_identity(index) if Path(index).is_file() else os.urandom(8)
                for index in self.indexes
            ]
            parts += (os.fsencode(without_credentials(folder)) for folder in self.folders)
            names.append("index " + sha256(b"\0".join(sorted(parts))).hexdigest()[:12])
        if self.wayback is not None:
            names.append(WaybackService(self.wayback).url.removesuffix("/web"))
        if self.live:
            allowed = AddressGuard.allowing(self.allowed_networks).allowed
            names.append(" ".join(["live", *sorted(map(str, allowed))]))
        return names

    @contextmanager
    def index_table(self, work_folder: Path, watch: Watcher) -> Iterator[IndexTable]:
        """Only the first use with one work folder reads the indexes."""
        indexes = self.indexes
        with Workers() as workers, open_index_table(indexes, work_folder, workers, watch) as table:
            workers.shutdown()
            yield table

    @contextmanager
    def finders(
        self, work_folder: Path, watch: Watcher, report: Callable[[Damage], None]
    ) -> Iterator[list[Finder]]:
        """A finder for each of `names`."""
        with ExitStack() as stack:
            session = WebSession(self.policy)
            pool = stack.enter_context(session.worker_pool(self.scheduler))
            finders: list[Finder] = []
            if self.indexes:
                table = stack.enter_context(self.index_table(work_folder, watch))
                folders = ArchiveFolders(self.folders)
                ahead = ReadAhead(stack.enter_context(TemporaryFile(dir=work_folder)), session)
                finders.append(IndexFinder(table, folders, pool, ahead, report, self.digests))
            cluster = pool if pool.shared else None
            if wayback := self._wayback_finder(watch, cluster):
                finders.append(wayback)
            if self.live:
                guard = AddressGuard.allowing(self.allowed_networks)
                finders.append(LiveFinder(self._dispatcher(watch, cluster), guard, self.digests))
            yield finders
            if wayback:
                wayback.warn_if_empty()

    @contextmanager
    def stamp_finder(self, work_folder: Path, watch: Watcher) -> Iterator[StampFinder]:
        """Asks the indexes, and the Wayback service for the rest. It needs no folders."""
        with ExitStack() as stack:
            finders: list[StampFinder] = []
            if self.indexes:
                table = stack.enter_context(self.index_table(work_folder, watch))
                finders.append(IndexStamps(table))
            if wayback := self._wayback_finder(watch):
                finders.append(wayback)
            yield ChainedStampFinder(finders)
            if wayback:
                wayback.warn_if_empty()

    def _wayback_finder(
        self, watch: Watcher, cluster: WorkerPool | None = None
    ) -> WaybackFinder | None:
        if self.wayback is None:
            return None
        service = WaybackService(self.wayback)
        return WaybackFinder(service, self._dispatcher(watch, cluster), self.digests)

    def _dispatcher(self, watch: Watcher, cluster: WorkerPool | None = None) -> Dispatcher:
        pool = cluster or WorkerPool(DaemonThreads(), _LOCAL_REQUESTS_AT_ONCE)
        return Dispatcher(pool.executor, pool.width, self.policy, watch)
