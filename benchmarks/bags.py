"""Times a repeat audit of bags beside `bagit.py --validate --processes 2`.

    python -m benchmarks.bags MEGABYTES FOLDER

Prints one JSON object. The bags are as bagit.py makes them, with SHA-256 and SHA-512, and both
programs read them from the disk. Those of small files have a tenth of the bytes.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import evict, measure

_BIN = Path(sys.executable).parent
_RUNS = 3


class _Shape(NamedTuple):
    files: int
    size: int
    in_a_folder: int = 1000
    is_each_a_bag: bool = False


def main():
    total, parent = int(sys.argv[1]) * 10**6, sys.argv[2]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    large, small = (total // 10**6, 10**6), (total // 200_000, 20_000)
    shapes = {
        "files of 1 MB": _Shape(*large),
        "files of 20 kB": _Shape(*small),
        "the same in one folder": _Shape(*small, in_a_folder=small[0]),
        "the same in folders of 5": _Shape(*small, in_a_folder=5),
        "the same in bags of 50": _Shape(*small, in_a_folder=50, is_each_a_bag=True),
    }
    print(json.dumps({name: _compare(shape, parent) for name, shape in shapes.items()}, indent=2))


def _compare(shape, parent):
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        top, chance = Path(scratch, "top"), random.Random(1)
        for number in range(shape.files):
            folder = top / str(number // shape.in_a_folder)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.bin").write_bytes(chance.randbytes(shape.size))
        bags = sorted(top.iterdir()) if shape.is_each_a_bag else [top]
        bagit = [_BIN / "bagit.py", "--quiet", "--processes", 2, *bags]
        measure(bagit)
        files = list(filter(Path.is_file, top.rglob("*")))
        common = [top, "--json", "--catalog", Path(scratch, "catalog.db")]
        load, first = (measure([_BIN / "filemend", name, *common]) for name in ("load", "audit"))
        audits, validations = [], []
        for _ in range(_RUNS):
            evict(*files)
            audits.append(measure([_BIN / "filemend", "audit", *common]))
            evict(*files)
            validations.append(measure([*bagit, "--validate"]))
    assert all(json.loads(one.stdout)["counts"]["intact"] == len(files) for one in audits)
    ours, theirs = min(audits), min(validations)
    runs = {"load": load, "first audit": first, "repeat audit": ours, "bagit.py": theirs}
    return {
        "files": shape.files,
        "seconds": {name: round(one.seconds, 2) for name, one in runs.items()},
        "processor seconds": {name: round(one.processor_seconds, 2) for name, one in runs.items()},
        "times as fast": round(theirs.seconds / ours.seconds, 2),
    }


main()
