"""Worker processes that are safe to start from a library, and threads for calls that wait.

`multiprocessing` either forks, which an open database does not survive, or runs the caller's main
module again; and its workers, like loky's, outlive a parent that is killed. These are fresh
interpreters that import only what they are sent, and end when their parent does.
"""

import fcntl
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from filemend._model.errors import FilemendError
from filemend._model.program import NO_BLAS_THREADS, OBJECTS_BETWEEN_COLLECTIONS

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_BOOT = (
    f"import gc, sys; gc.set_threshold({OBJECTS_BETWEEN_COLLECTIONS}); sys.path[:] = sys.argv[2:]; "
    "from filemend._system.worker import serve; serve(int(sys.argv[1]))"
)
# Has glibc keep what one batch frees, which the next would otherwise fault in again.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(96 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_USUAL_PIPE_BYTES = 64 << 10
_WIDEST_PIPE_BYTES = 1 << 20
# Linux gives all of a user's pipes 64 MiB, and makes every further one tiny.
_PIPE_BYTES_OF_A_POOL = 8 << 20


class WorkerDiedError(FilemendError):
    """A worker ended during a call, or before it. The pool starts another when it needs one."""


class Workers(Executor):
    """Runs picklable calls in up to `size` processes, which start when they are first needed."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size or core_count()
        self._threads = ThreadPoolExecutor(self.size, "filemend-worker")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._is_shut_down = False

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        return self._threads.submit(self._call, (fn, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Ends the workers at once. They hold nothing that is worth waiting for."""
        self._is_shut_down = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown(wait=True)
        for process in list(self._processes.values()):
            with suppress(BrokenPipeError), process:
                process.kill()

    def _call(self, call: tuple[Any, ...]) -> Any:
        process = self._processes.get(threading.get_ident()) or self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(call, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            del self._processes[threading.get_ident()]
            with suppress(BrokenPipeError), process:
                process.kill()
            raise WorkerDiedError(
                f"A worker process died (status {process.returncode}). Is the memory full?"
            ) from None
        if error is not None:
            raise error
        return result

    def _start(self) -> "subprocess.Popen[bytes]":
        # A process group of its own keeps a terminal's Ctrl-C for the parent to handle.
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(os.getpid()), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ALLOCATOR | NO_BLAS_THREADS | dict(os.environ),
            process_group=0,
        )
        _widen_pipes(process, self.size)
        self._processes[threading.get_ident()] = process
        # `shutdown` does not wait for a thread whose start was interrupted, as by Ctrl-C.
        if self._is_shut_down:
            process.kill()
        return process


class DaemonThreads(Executor):
    """A thread for each call. Unlike a pool's, they do not keep an interrupted program alive."""

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()

        def call() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=call, name="filemend-request", daemon=True).start()
        return future


def core_count() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_order(
    executor: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[tuple[T, R]]:
    """Each item with its result, in order, with at most `ahead` calls begun and not yet taken."""
    pending: deque[tuple[T, Future[R]]] = deque()
    for item in items:
        pending.append((item, executor.submit(function, item)))
        if len(pending) > ahead:
            oldest, future = pending.popleft()
            yield oldest, future.result()
    while pending:
        oldest, future = pending.popleft()
        yield oldest, future.result()


def map_in_threads(function: Callable[[T], R], items: Iterable[T], most: int) -> dict[T, R]:
    """Each item's result, in order, from at most that many daemon threads.

    After a failure no call is begun, and those under way end before it is raised.
    """
    results: dict[T, Any] = dict.fromkeys(items)
    waiting = deque(results)

    def work() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                results[item] = function(item)
            except BaseException:
                waiting.clear()
                raise

    try:
        threads = [DaemonThreads().submit(work) for _ in range(min(len(waiting), most))]
        wait(threads)
    finally:
        waiting.clear()
    for thread in threads:
        thread.result()
    return results


def _widen_pipes(process: "subprocess.Popen[bytes]", workers: int) -> None:
    """Wide pipes only save time, so a system that refuses them is no failure."""
    # The kernel would round any other size up to a power of two.
    size = min(_PIPE_BYTES_OF_A_POOL >> (2 * workers - 1).bit_length(), _WIDEST_PIPE_BYTES)
    if size > _USUAL_PIPE_BYTES and hasattr(fcntl, "F_SETPIPE_SZ"):
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size)
