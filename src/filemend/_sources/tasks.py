"""Has a scan's tasks read, several at a time, and gives their harvests in order."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from itertools import chain, islice

from msgspec.structs import replace

from filemend._sources.cluster import worker_pool
from filemend._sources.faults import Damage
from filemend._sources.slices import Harvest, Slice, Task, read_task
from filemend._system.workers import WorkerDiedError, Workers

_TASKS_AHEAD_PER_WORKER = 4

# One for each slice of a task. A slice that no worker survives has damage instead.
Harvests = Sequence[Harvest | Damage]


def read_tasks(
    tasks: Iterator[Task], scheduler: str | None
) -> Generator[tuple[Task, Harvests], None, None]:
    """Close the iterator to stop the workers early."""
    first = list(islice(tasks, 2))
    # For a single task, starting a worker would take longer than the work.
    if len(first) < 2 and not scheduler:
        yield from ((task, read_task(task)) for task in first)
        return
    with worker_pool(scheduler) as (executor, width):
        begun: deque[tuple[Task, Future[list[Harvest]]]] = deque()
        for task in chain(first, tasks):
            begun.append((task, executor.submit(read_task, task)))
            if len(begun) > _TASKS_AHEAD_PER_WORKER * width:
                yield _awaited(*begun.popleft())
        while begun:
            yield _awaited(*begun.popleft())


def _awaited(task: Task, future: Future[list[Harvest]]) -> tuple[Task, Harvests]:
    try:
        return task, future.result()
    except WorkerDiedError:
        return task, list(_read_one_by_one(task))


def _read_one_by_one(task: Task) -> Iterator[Harvest | Damage]:
    """In a new worker, as whatever killed one of the pool's may have killed its others too."""
    with Workers(1) as worker:
        for piece in task.items:
            if isinstance(piece, Slice):
                try:
                    yield from worker.submit(read_task, replace(task, items=[piece])).result()
                except WorkerDiedError:
                    cause = "cannot be read (two workers died on it; is the memory full?)"
                    yield Damage(piece.file.name, None, cause)
