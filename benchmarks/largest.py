"""Times an import for one file in six, in a catalog that the page cache does not hold.

    python -m benchmarks.largest FILES FOLDER

Prints one JSON object. The catalog is evicted every few seconds while the import runs, so that at
any size it behaves like one that is larger than memory. To save disk, it is never copied, and its
dump is piped in as several loads. FOLDER needs 600 bytes a file, and 8 GB for a load's spool.
"""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from benchmarks import workload
from benchmarks.measure import evict, measure

_FILEMEND = Path(sys.executable).with_name("filemend")
_FILES_IN_A_LOAD = 8_000_000
_SECONDS_IN_THE_CACHE = 5


def main():
    files, parent = int(sys.argv[1]), sys.argv[2]
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        catalog = Path(scratch, "largest.db")
        load(catalog, files)
        print(json.dumps(sparse_import(catalog, files), indent=2))


def load(catalog, files):
    for start in range(0, files, _FILES_IN_A_LOAD):
        numbers = range(start, min(start + _FILES_IN_A_LOAD, files))
        command = [_FILEMEND, "load", "-", "--catalog", catalog]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr, text=True) as job:
            job.stdin.writelines(map(workload.dump_line, numbers))
        assert job.returncode == 0


def sparse_import(catalog, files):
    rows, updates = workload.sparse_rows(catalog.parent, files), files // 6
    evict(catalog, rows)
    with _evicted_repeatedly(catalog):
        measured = measure([_FILEMEND, "import", rows, "--json", "--catalog", catalog])
    job = json.loads(measured.stdout)
    assert job["counts"] == {"total": updates, "update": updates}, job["counts"]
    return {
        "files": files,
        "catalog_mb": round(job["bytes_before"] / 1e6),
        **measured.figures(updates),
        "bytes_each": round((job["bytes_after"] - job["bytes_before"]) / updates, 1),
        "timings": job["timings"],
    }


@contextmanager
def _evicted_repeatedly(path):
    finished = threading.Event()

    def repeat():
        while not finished.wait(_SECONDS_IN_THE_CACHE):
            evict(path)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


if __name__ == "__main__":
    main()
