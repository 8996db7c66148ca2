"""Where the work of a request runs, so that nothing that waits holds up a read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from filemend._catalog.editing import Editing, editing
from filemend._catalog.pool import Pool
from filemend._catalog.reading import Reading

Result = TypeVar("Result")

_READERS = 8


class Threads:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._readers = ThreadPoolExecutor(_READERS, "reader")
        # The catalog takes one writer at a time, so the others wait here, without a thread.
        self._writer = ThreadPoolExecutor(1, "writer")

    async def glance(self, work: Callable[[Reading], Result]) -> Result:
        """A read of a few rows. From SQLite, that takes less than a change of thread would."""
        if self._pool.is_embedded:
            return self._glance(work)
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._glance, work)

    async def read(self, work: Callable[[Reading], Result]) -> Result:
        """Reads that all see one moment of the catalog."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, work)

    async def write(self, token: str, work: Callable[[Editing], Result]) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._writer, self._write, token, work)

    def _glance(self, work: Callable[[Reading], Result]) -> Result:
        with self._pool.store() as store:
            return work(Reading(store))

    def _read(self, work: Callable[[Reading], Result]) -> Result:
        with self._pool.store() as store, (reading := Reading(store)).one_moment():
            return work(reading)

    def _write(self, token: str, work: Callable[[Editing], Result]) -> Result:
        with self._pool.store() as store, editing(store, token) as transaction:
            return work(transaction)
