"""Times a slice of an audit in a large catalog, beside the same slice in a catalog of only that,
and `report` beside `export`, with one copy of each file and with two.

    python -m benchmarks.slices LOCATIONS FOLDER [OTHER]

Prints one JSON object. The files are tiny, so that the catalog's share of the time is as large as
it can be. They are really there: a budget may choose any of them. The second copies go into
OTHER, which must be on another file system, and is /dev/shm unless it is given.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure

_FILEMEND = Path(sys.executable).with_name("filemend")
_SLICE = 1000
_RUNS = 3


def main():
    locations, parent = int(sys.argv[1]), sys.argv[2]
    other = sys.argv[3] if len(sys.argv) > 3 else "/dev/shm"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        drive, large, small = (Path(scratch, name) for name in ("drive", "large.db", "small.db"))
        _write_files(drive, locations)
        load = _run(large, "load", drive)
        _run(small, "load", drive / "0")
        alone = _best(small, "audit")
        slices = {
            "folder": _best(large, "audit", drive / "0"),
            "budget": _best(large, "audit", "--budget", _SLICE),
        }
        whole = _run(large, "audit")
        assert json.loads(whole.stdout)["counts"] == {"total": locations, "intact": locations}
        report = {
            "locations": locations,
            "load": _figures(load),
            "whole audit": _figures(whole),
            "slice alone": _figures(alone),
            **{
                f"slice by {name}": _figures(one) | {"ratio": round(one.seconds / alone.seconds, 2)}
                for name, one in slices.items()
            },
            "catalog bytes a location": large.stat().st_size // locations,
            "one copy": _report(large, locations, copies=1),
        }
        with tempfile.TemporaryDirectory(dir=other) as elsewhere:
            _write_files(second := Path(elsewhere, "second"), locations)
            _run(large, "load", second)
            _run(large, "audit", second)
            _run(large, "volume", "set", second, "--mirror-of", drive)
            report["two copies, on mirrors"] = _report(large, locations, copies=2)
            _run(large, "volume", "set", second, "--no-mirror")
            report["two copies, on two storages"] = _report(large, locations, copies=2)
    print(json.dumps(report, indent=2))


def _report(catalog, files, copies):
    export = min(
        measure([_FILEMEND, "export", "-o", os.devnull, "--catalog", catalog]) for _ in range(_RUNS)
    )
    report = min(_run(catalog, "report") for _ in range(_RUNS))
    figures = json.loads(report.stdout)
    assert figures["checked"]["30d"]["count"] == files * copies
    assert figures["one_copy"]["count"] == (files if copies == 1 else 0)
    return {
        "export": _figures(export),
        "report": _figures(report),
        "ratio": round(report.seconds / export.seconds, 2),
    }


def _write_files(drive, count):
    for number in range(count):
        folder = drive / str(number // _SLICE)
        if not number % _SLICE:
            folder.mkdir(parents=True)
        (folder / f"{number}.pdf").write_text(f"%PDF-1.4\n% {number}\n%%EOF\n")


def _run(catalog, *arguments):
    return measure([_FILEMEND, *arguments, "--json", "--catalog", catalog])


def _best(catalog, *arguments):
    runs = [_run(catalog, *arguments) for _ in range(_RUNS)]
    assert all(json.loads(run.stdout)["counts"]["intact"] == _SLICE for run in runs)
    return min(runs)


def _figures(measured):
    return {"seconds": round(measured.seconds, 2), "peak MB": measured.peak_bytes // 10**6}


main()
