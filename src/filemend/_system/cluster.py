"""The worker pool that reads and copies: this machine's processes, or a Dask cluster."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar

from filemend._model.errors import FilemendError, UsageError, missing_extra
from filemend._model.messages import Notice, Progress, Watcher, duration
from filemend._model.program import NAME, VERSION
from filemend._system.filesystem import wrap_os_errors
from filemend._system.processes import Workers

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120
_SECONDS_BETWEEN_LOOKS = 0.5


def log_notices(event: Progress | Notice) -> None:
    """The watcher of a caller that has given none, and must not be left unaware."""
    if isinstance(event, Notice):
        logging.getLogger(NAME).warning(event.message)


# Who hears of a cluster's troubles, and whether a job is being resumed.
_caller: ContextVar[tuple[Watcher, bool]] = ContextVar("caller", default=(log_notices, False))


class SharedBytes(Protocol):
    """A few bytes that a command and its workers change in turn. Send it along with a call."""

    def locked(self) -> AbstractContextManager[bytearray]:
        """The bytes, at first empty, to be changed in place."""


class WorkerPool(NamedTuple):
    """An executor of picklable calls, and how many of them it runs at once."""

    executor: Executor
    width: int
    # Only for workers that may be on other machines.
    shared: SharedBytes | None = None


class SharedFile:
    """`SharedBytes` on one machine. The file exists from its first use until `remove`."""

    def __init__(self) -> None:
        self._name = _unique_name()

    @contextmanager
    def locked(self) -> Iterator[bytearray]:
        with wrap_os_errors("keep a temporary file"):
            descriptor = os.open(Path(gettempdir(), self._name), os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            data = bytearray(file.read())
            yield data
            file.seek(0)
            file.write(data)
            file.truncate()

    def remove(self) -> None:
        Path(gettempdir(), self._name).unlink(missing_ok=True)


class _SchedulerBytes:
    """`SharedBytes` that a Dask scheduler keeps. A worker reaches it through its own client."""

    def __init__(self, name: str, client: Any = None) -> None:
        self._name = name
        self._client = client

    def __reduce__(self) -> tuple[Any, ...]:
        return _SchedulerBytes, (self._name,)

    @contextmanager
    def locked(self) -> Iterator[bytearray]:
        import distributed

        dask: Any = distributed
        client = self._client or dask.get_client()
        with client.as_current(), dask.Lock(self._name):
            data = bytearray(client.get_metadata(self._name, b""))
            yield data
            client.set_metadata(self._name, bytes(data))


class _WatchedExecutor(Executor):
    """A Dask client's calls, which by themselves would wait for a worker for ever."""

    def __init__(self, client: Any, address: str, watch: Watcher) -> None:
        self._client = client
        self._executor: Executor = client.get_executor(pure=False)
        self._address = address
        self._watch = watch
        self._unfinished: set[Future[Any]] = set()
        self._error: Exception | None = None
        self._is_shut_down = threading.Event()
        threading.Thread(target=self._keep_watch, name="filemend-cluster", daemon=True).start()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        if self._error:
            raise self._error
        self._executor.submit(fn, *args, **kwargs).add_done_callback(partial(_pass_on, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._is_shut_down.set()

    def _keep_watch(self) -> None:
        try:
            self._require_workers()
        except Exception as error:
            self._error = error
            for future in self._unfinished.copy():
                with suppress(InvalidStateError):
                    future.set_exception(error)

    def _require_workers(self) -> None:
        """Only while calls wait, as a cluster that grows on demand has none in between."""
        address, patience, deadline = self._address, duration(_SECONDS_FOR_A_WORKER), None
        while not self._is_shut_down.wait(_SECONDS_BETWEEN_LOOKS):
            if not self._unfinished or self._has_worker():
                if deadline:
                    self._watch(Notice(message=f"{address} has a worker, so the work goes on."))
                deadline = None
            elif not deadline:
                deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
                self._watch(Notice(message=f"{address} has no worker. Waiting up to {patience}."))
            elif time.monotonic() > deadline:
                raise _no_worker(address)

    def _has_worker(self) -> bool:
        try:
            return bool(self._client.nthreads())
        except Exception as error:
            # Dask has many ways to say that its scheduler is gone.
            raise CancelledError from error


@contextmanager
def watching_clusters(watch: Watcher, *, is_resumed: bool = False) -> Iterator[None]:
    """For the pools that are opened within it. `watch` may be called from another thread."""
    token = _caller.set((watch, is_resumed))
    try:
        yield
    finally:
        _caller.reset(token)


@contextmanager
def worker_pool(scheduler: str | None = None) -> Iterator[WorkerPool]:
    """The cluster of the Dask scheduler at that address, or else this machine's cores.

    A cluster runs a call again if its worker dies, so calls must be safe to repeat. If none comes
    in its place, the calls fail. A resumed job does without a cluster that cannot be used. Local
    workers start only when they get a call. Leaving the block abandons the unfinished calls.
    """
    (watch, is_resumed), pool = _caller.get(), None
    with ExitStack() as stack:
        try:
            if scheduler is not None:
                pool = stack.enter_context(_cluster(scheduler, watch, waits=not is_resumed))
        except FilemendError:
            if not is_resumed:
                raise
            watch(Notice(message=f"{scheduler} has no worker to use, so this machine goes on."))
        if pool is None:
            workers = stack.enter_context(Workers())
            pool = WorkerPool(workers, workers.size)
        yield pool


@contextmanager
def _cluster(address: str, watch: Watcher, *, waits: bool) -> Iterator[WorkerPool]:
    try:
        import distributed
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise missing_extra("cluster", "--scheduler") from None

    # Dask logs a traceback for each failure that is put into words below.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    dask: Any = distributed  # Its functions are not annotated.
    _check_address(dask, address)
    try:
        client = dask.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except OSError as error:
        raise FilemendError(f"No Dask scheduler answers at {address}. Is it running?") from error
    try:
        if not (waits or client.nthreads()):
            raise _no_worker(address)
        with _WatchedExecutor(client, address, watch) as executor:
            _check_workers(executor, address)
            width = max(sum(client.nthreads().values()), 1)
            yield WorkerPool(executor, width, _SchedulerBytes(_unique_name(), client))
    except distributed.KilledWorker as error:
        raise FilemendError(
            f"One task has killed several workers of {address}. Is their memory full?"
        ) from error
    except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
        raise FilemendError(f"The scheduler at {address} is gone. Start it again.") from error
    finally:
        client.close()


def _pass_on(future: Future[T], ended: Future[T]) -> None:
    with suppress(InvalidStateError):
        try:
            future.set_result(ended.result())
        except Exception as error:
            future.set_exception(error)


def _no_worker(address: str) -> FilemendError:
    return FilemendError(
        f"The scheduler at {address} has had no free worker for "
        f"{duration(_SECONDS_FOR_A_WORKER)}. Start one: dask worker {address}"
    )


def _unique_name() -> str:
    return f"{NAME}-{os.urandom(12).hex()}"


def _check_address(dask: Any, address: str) -> None:
    """A client that fails on its address takes many seconds to go, and leaves a traceback."""
    try:
        dask.comm.get_address_host_port(address)
    except (ValueError, NotImplementedError) as error:
        raise UsageError(f"{address} is no scheduler's address, like tcp://host:8786.") from error
    if address.startswith("tls://") and not dask.Security().tls_ca_file:
        raise UsageError(f"{address} needs certificates: set distributed.comm.tls for Dask.")


def _check_workers(executor: Executor, address: str) -> None:
    """Asks by a task, so that a cluster which grows on demand starts its first worker."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        found = executor.submit(version, NAME).result(_SECONDS_FOR_A_WORKER)
    except PackageNotFoundError:
        found = None
    except TimeoutError:
        raise _no_worker(address) from None
    if found != VERSION:
        raise FilemendError(f"Install {NAME} {VERSION} on every worker of {address}.")
