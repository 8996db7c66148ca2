"""Runs a command, and gives the time, peak memory and disk reads of all its processes."""

import os
import resource
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

_BLOCK_BYTES = 512
_SECONDS_BETWEEN_SAMPLES = 0.025
# Finding a process's descendants reads the whole process table, which would slow what is measured.
_SAMPLES_BETWEEN_SEARCHES = 10


class Measured(NamedTuple):
    seconds: float
    # The largest sum of resident sets seen. Pages that processes share count once for each.
    peak_bytes: int
    # Empty if the caller sent it elsewhere.
    stdout: bytes
    # These two are of the command and of every process that it has waited for.
    processor_seconds: float
    bytes_read: int

    def figures(self, count):
        """Of a job that did this many rows."""
        return {
            "seconds": round(self.seconds, 1),
            "per_second": round(count / self.seconds),
            "processor_microseconds_each": round(self.processor_seconds / count * 1e6, 1),
            "read_mb": round(self.bytes_read / 1e6),
            "peak_mb": round(self.peak_bytes / 1e6),
        }


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_bytes: int


def measure(command, statuses=(0,), timeout=None, **popen_options) -> Measured:
    """Raises CalledProcessError unless it exits with one of these statuses, or TimeoutExpired."""
    command = [str(argument) for argument in command]
    finished = threading.Event()
    samples = [0]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    with subprocess.Popen(command, **{"stdout": subprocess.PIPE, **popen_options}) as process:
        sampler = threading.Thread(target=_sample, args=(process.pid, finished, samples))
        sampler.start()
        try:
            stdout, stderr = process.communicate(timeout=timeout)
            seconds = time.perf_counter() - start
        except subprocess.TimeoutExpired:
            process.kill()
            raise
        finally:
            finished.set()
            sampler.join()
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command, stdout, stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    read = (after.ru_inblock - before.ru_inblock) * _BLOCK_BYTES
    return Measured(seconds, max(samples), stdout or b"", processor, read)


@contextmanager
def spent_by(*pids):
    """For processes that are running already. After the block, what it gives returns their `Cost`.

    The processor time is theirs and their descendants'. The memory is of the first one's family.
    """
    finished, samples = threading.Event(), [0]
    before = sum(map(_processor_seconds, pids))
    samplers = [threading.Thread(target=_sample, args=(pid, finished, samples)) for pid in pids[:1]]
    for sampler in samplers:
        sampler.start()
    start = time.perf_counter()
    try:
        yield lambda: cost
        seconds = time.perf_counter() - start
    finally:
        finished.set()
        for sampler in samplers:
            sampler.join()
    cost = Cost(seconds, sum(map(_processor_seconds, pids)) - before, max(samples))


def evict(*paths):
    """Drops files from the page cache, so that the next reader must go to the disk."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _sample(pid, finished, samples):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        samples.append(_resident_bytes(root))
        while not finished.is_set():
            family = [root, *root.children(recursive=True)]
            for _ in range(_SAMPLES_BETWEEN_SEARCHES):
                samples.append(sum(map(_resident_bytes, family)))
                finished.wait(_SECONDS_BETWEEN_SAMPLES)


def _resident_bytes(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def _processor_seconds(pid):
    """A process that ends meanwhile passes its time to its parent, so all are then read again."""
    root = psutil.Process(pid)
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [root, *root.children(recursive=True)]
            return sum(sum(one.cpu_times()[:4]) for one in family)
        root.status()
