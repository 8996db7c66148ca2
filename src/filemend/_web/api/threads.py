"""Where the work of a request runs, so that nothing that waits holds up a read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from filemend._catalog.editing import Editing
from filemend._catalog.pool import Pool
from filemend._catalog.reading import Reading
from filemend._catalog.writer import Writer

Result = TypeVar("Result")

_READERS = 8


class Threads:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._readers = ThreadPoolExecutor(_READERS, "reader")
        self._writer = Writer(pool)

    async def glance(self, work: Callable[[Reading], Result]) -> Result:
        """A read of a few rows. From SQLite, that takes less than a change of thread would."""
        if self._pool.is_embedded:
            return self._glance(work)
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._glance, work)

    async def read(self, work: Callable[[Reading], Result]) -> Result:
        """Reads that all see one moment of the catalog."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, work)

    async def write(self, token: str, work: Callable[[Editing], Result]) -> Result:
        return await asyncio.wrap_future(self._writer.submit(token, work))

    def _glance(self, work: Callable[[Reading], Result]) -> Result:
        with self._pool.store() as store:
            return work(Reading(store))

    def _read(self, work: Callable[[Reading], Result]) -> Result:
        with self._pool.store() as store, (reading := Reading(store)).one_moment():
            return work(reading)
