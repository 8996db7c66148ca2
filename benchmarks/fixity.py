"""Times audits and loads of installed files, each beside its peer.

    python -m benchmarks.fixity FILES SCRATCH FOLDER... [--part NAME]...

It takes whole folders from among the FOLDERs until it has about so many files, and only reads them.
What has to be renamed is a copy in SCRATCH. The part `memory` runs only if it is named, and makes
that many tiny files in one folder. Each figure is printed as a line of JSON, with its target in
brackets. It needs rhash and find.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import apsw
import psutil

from benchmarks.measure import measure
from filemend import Catalog

_FILEMEND = Path(sys.executable).with_name("filemend")
_RUNS, _SHORT_RUNS = 2, 5
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# Nightly audits, of a catalog that has this share of the files.
_NIGHTS, _SHARE_FOR_THE_NIGHTS = 60, 20
# With a budget, a round of all files takes so many nights.
_NIGHTS_IN_A_ROUND = 10
_DEPTH = 1500


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", type=int)
    parser.add_argument("scratch")
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--part", action="append", choices=_PARTS)
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    folders = list(_choose(given.folders, given.files))
    files = [path for folder in folders for path in _files_in(folder)]
    _show({"files": len(files), "MB": sum(path.stat().st_size for path in files) // 10**6})
    with tempfile.TemporaryDirectory(dir=given.scratch) as scratch:
        for name in given.part or (name for name in _PARTS if name != "memory"):
            _PARTS[name](Path(scratch), folders, given.files if name == "memory" else files)


def _load(scratch, folders, files):
    catalog = scratch / "catalog.db"
    catalog.unlink(missing_ok=True)
    scan = _best([_FILEMEND, "scan", "--as-files", *folders], _RUNS)
    first = _run(catalog, "load", "--as-folder", *folders)
    _compare("load, against scan (1.2)", first, scan)
    second = _run(catalog, "load", "--as-folder", *folders)
    _compare("second load, against the first (0.25)", second, first)


def _audit(scratch, folders, files):
    catalog, sums = _loaded(scratch, folders), scratch / "sums"
    # rhash takes a backslash for a slash, so it is spared the few names that have one.
    names = b"\n".join(os.fsencode(path) for path in files if "\\" not in str(path))
    subprocess.run(["rhash", "--sha256", "--file-list=-", "-o", sums], input=names, check=True)
    _run(catalog, "audit")
    peers, audits = [], []
    for _ in range(_RUNS):
        _evict(files)
        peers.append(measure(["rhash", "--sha256", "--check", sums], **_QUIET))
        _evict(files)
        audits.append(_run(catalog, "audit"))
    _compare("rhash, against a repeat audit (2)", min(peers), min(audits))


def _quick(scratch, folders, files):
    catalog = _loaded(scratch, folders)
    found = _best(["find", *folders, "-printf", "%p %s %T@\n"], _SHORT_RUNS)
    quick = min(_run(catalog, "audit", "--quick") for _ in range(_SHORT_RUNS))
    assert json.loads(quick.stdout)["passed"]
    _compare("--quick, against find (3)", quick, found)


def _rename(scratch, folders, files):
    drive, catalog = scratch / "drive", scratch / "renamed.db"
    (drive / "old").mkdir(parents=True)
    for number, folder in enumerate(folders):
        subprocess.run(["cp", "-RPp", folder, drive / "old" / str(number)], check=True)
    load = _run(catalog, "load", "--as-folder", drive)
    (drive / "old").rename(drive / "new")
    accept = _run(catalog, "audit", "--accept", "moved", drive, statuses=(0, 3))
    _compare("accepting a renamed folder, against the load (2)", accept, load)
    shutil.rmtree(drive)


def _nights(scratch, folders, files):
    count = len(files) // _SHARE_FOR_THE_NIGHTS
    some, process = list(_choose(folders, count)), psutil.Process()
    for kind, budget in ("whole", None), ("budgeted", count // _NIGHTS_IN_A_ROUND):
        path, written, checks = scratch / f"{kind}.db", [], 0
        with Catalog(path, create=True) as catalog:
            catalog.load(*some, as_folder=True)
            catalog.audit()
            before = _bytes_in_use(path)
            for _ in range(_NIGHTS):
                start = process.io_counters().write_bytes
                checks += catalog.audit(budget=budget).counts["intact"]
                written.append(process.io_counters().write_bytes - start)
            growth = (_bytes_in_use(path) - before) / checks
        first, last = sum(written[:_NIGHTS_IN_A_ROUND]), sum(written[-_NIGHTS_IN_A_ROUND:])
        _show(
            {
                "audits": kind,
                "bytes of growth for each intact check (4)": round(growth, 2),
                "writes of the last nights, against the first (1)": round(last / (first or 1), 2),
            }
        )


def _deep(scratch, folders, files):
    audits = []
    for depth in _DEPTH, _DEPTH // 10:
        folder = top = scratch / str(depth)
        for number in range(depth):
            folder.mkdir()
            (folder / "f").write_text(str(number))
            folder /= "d"
        _run(catalog := top.with_suffix(".db"), "load", top)
        audits.append(min(_run(catalog, "audit") for _ in range(_SHORT_RUNS)))
        # It is too deep for `shutil`.
        subprocess.run(["rm", "-r", top], check=True)
    _compare(f"a tree {_DEPTH:,} deep, against a tenth of it (10)", *audits)


def _memory(scratch, folders, count):
    def run(*arguments):
        peak = _run(scratch / "crowded.db", *arguments, drive).peak_bytes
        _show({"command": " ".join(arguments), "files": count, "peak MB (300)": peak // 10**6})

    drive = scratch / "crowded"
    (drive / "old").mkdir(parents=True)
    for number in range(count):
        (drive / "old" / f"scan-{number}.txt").write_text(str(number))
    run("load", "--as-folder")
    run("audit", "--quick")
    run("audit")
    (drive / "old").rename(drive / "new")
    run("audit", "--accept", "moved")


_PARTS = {
    "load": _load,
    "audit": _audit,
    "quick": _quick,
    "rename": _rename,
    "nights": _nights,
    "deep": _deep,
    "memory": _memory,
}


def _loaded(scratch, folders):
    if not (catalog := scratch / "catalog.db").exists():
        _run(catalog, "load", "--as-folder", *folders)
    return catalog


def _choose(folders, count):
    """Whole folders where they fit, and else some of their subfolders."""
    pending = list(map(Path, reversed(folders)))
    least = count // 100
    while pending and count > least:
        folder = pending.pop()
        size = sum(1 for _ in _files_in(folder))
        if size > count:
            inner = (one for one in folder.iterdir() if one.is_dir() and not one.is_symlink())
            pending += sorted(inner, reverse=True)
        elif size > least:
            count -= size
            yield folder


def _files_in(folder):
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return filter(Path.is_file, paths)


def _evict(files):
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_in_use(catalog):
    db = apsw.Connection(str(catalog), flags=apsw.SQLITE_OPEN_READONLY)
    size = (db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma("page_size")
    db.close()
    return size


def _run(catalog, *arguments, **options):
    command = [_FILEMEND, *arguments, "--json", "--catalog", catalog]
    return measure(command, stderr=subprocess.DEVNULL, **options)


def _best(command, runs):
    return min(measure(command, **_QUIET) for _ in range(runs))


def _compare(name, one, other):
    _show(
        {
            name: round(one.seconds / other.seconds, 2),
            "seconds": [round(each.seconds, 2) for each in (one, other)],
            "processor seconds": [round(each.processor_seconds, 2) for each in (one, other)],
            "peak MB": [each.peak_bytes // 10**6 for each in (one, other)],
        }
    )


def _show(figures):
    print(json.dumps(figures), flush=True)


main()
