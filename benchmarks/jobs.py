"""Times the bulk jobs beside the bare join, each as a whole process with durable commits.

python -m benchmarks.jobs FILES FOLDER [STEP...] [--postgres] [--rounds N]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from benchmarks import workload
from benchmarks.measure import evict, measure
from tests.support.postgres import Postgres

_FILEMEND = Path(sys.executable).with_name("filemend")
_SMALL = 160_000
_SAMPLE = 10_000


class Bench:
    """Each step is a method that gives its figures. Steps that edit start from a fresh copy."""

    STEPS = (
        *("load", "join", "import", "rerun", "export", "undo", "reads", "small", "csv", "clean"),
        *("scanned", "sized", "md5", "cold"),
    )

    def __init__(self, files, folder, server, rounds):
        self._files = files
        self._rounds = rounds
        self._folder = folder
        self._server = server
        self._scratch = folder / "catalogs"
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(parents=True)
        self._rows = workload.rows(folder, files)

    def close(self):
        shutil.rmtree(self._scratch)

    def step_join(self):
        return _median([join for join, _ in self._pairs])

    def step_load(self):
        return self._loaded[1]

    def step_import(self):
        figures = _median([imported for _, imported in self._pairs])
        sample = "import", self._rows, "--dry-run", "--json", "--limit", _SAMPLE
        forecast = json.loads(self._run(self._loaded[0], *sample).stdout)["forecast"]
        growth = figures["bytes_each"] * self._files
        return figures | {
            "forecast_over_real_time": round(forecast["seconds"] / figures["seconds"], 2),
            "forecast_over_real_growth": round(forecast["growth_bytes"] / growth, 2),
        }

    def step_rerun(self):
        return self._job(self._imported(), "skip-existing-complete", "import", self._rows)

    def step_export(self):
        with (self._scratch / "export").open("wb") as output:
            figures = self._run(self._imported(), "export", stdout=output).figures(self._files)
        (self._scratch / "export").unlink()
        return figures

    def step_undo(self):
        return self._job(self._imported(), "update", "undo", 2)

    def step_reads(self):
        """The slowest and the median seconds of each look-up, at rest and while an import runs."""
        catalog = self._fresh()
        sha1, md5, *_ = workload.values_of(self._files // 2)
        commands = [["status"], ["get", sha1], ["history", sha1], ["jobs"]]
        at_rest = self._reads(catalog, commands, lambda rounds: rounds < 5)
        command = [_FILEMEND, "--catalog", catalog, "import", self._rows]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
            during = self._reads(catalog, commands, lambda _: job.poll() is None)
        self._run(catalog, "get", md5)
        self._discard(catalog)
        return {"at_rest": at_rest, "during_a_job": during}

    def step_small(self):
        """The same few rows, into this catalog and into one that holds only their files."""
        rows, large, small = workload.rows(self._folder, _SMALL), self._fresh(), self._new("small")
        self._run(small, "load", workload.dump(self._folder, _SMALL))
        seconds = [self._run(catalog, "import", rows).seconds for catalog in (large, small)]
        self._discard(large)
        return {"seconds": round(seconds[0], 2), "times_small": round(seconds[0] / seconds[1], 2)}

    def step_csv(self):
        rows = workload.csv_rows(self._folder, self._files)
        return self._on_a_copy("update", "import", rows)

    def step_clean(self):
        return self._on_a_copy("total", "clean", "urls")

    def step_scanned(self):
        """Rows as `scan` writes them. Each also gives its file a location."""
        return self._on_a_copy("update", "import", workload.scan_rows(self._folder, self._files))

    def step_sized(self):
        return self._into_files_with("sha1", "size")

    def step_md5(self):
        return self._into_files_with("md5")

    def step_cold(self):
        """An import with the catalog and the rows evicted from the page cache."""
        if self._server:
            sys.exit("A server's cache is not ours to evict. Run `cold` on SQLite.")
        catalog = self._fresh()
        size = catalog.stat().st_size
        evict(catalog, self._rows)
        figures = self._job(catalog, "update", "import", self._rows)
        self._discard(catalog)
        return figures | {"catalog_mb": round(size / 1e6)}

    def _into_files_with(self, *known):
        catalog = self._new("-".join(known))
        self._run(catalog, "load", workload.dump(self._folder, self._files, *known))
        os.sync()
        figures = self._job(catalog, "update", "import", self._rows)
        self._discard(catalog)
        return figures

    @cached_property
    def _loaded(self):
        catalog = self._new("loaded")
        return catalog, self._job(
            catalog, "insert", "load", workload.dump(self._folder, self._files)
        )

    @cached_property
    def _pairs(self):
        """The join and the import take turns, as a shared machine's speed drifts."""
        prepared, joined = self._scratch / "prepared.duckdb", self._scratch / "joined.duckdb"
        bare_join = [sys.executable, "-m", "benchmarks.bare_join"]
        measure([*bare_join, "prepare", prepared, workload.dump(self._folder, self._files)])
        pairs = []
        for _ in range(self._rounds):
            shutil.copy(prepared, joined)
            self._last_imported = self._fresh("imported")
            join = measure([*bare_join, "join", joined, self._rows]).figures(self._files)
            joined.unlink()
            pairs.append((join, self._job(self._last_imported, "update", "import", self._rows)))
        prepared.unlink()
        return pairs

    def _imported(self):
        return self._pairs and self._last_imported

    def _on_a_copy(self, outcome, *arguments):
        catalog = self._fresh()
        figures = self._job(catalog, outcome, *arguments)
        self._discard(catalog)
        return figures

    def _job(self, catalog, outcome, *arguments):
        measured = self._run(catalog, *arguments, "--json")
        job = json.loads(measured.stdout)
        assert job["counts"][outcome] == self._files, job["counts"]
        growth = (job["bytes_after"] - job["bytes_before"]) / self._files
        figures = measured.figures(self._files)
        return figures | {"bytes_each": round(growth, 1), "timings": job["timings"]}

    def _reads(self, catalog, commands, goes_on):
        seconds = {command[0]: [] for command in commands}
        while goes_on(len(seconds["jobs"])):
            for command in commands:
                start = time.perf_counter()
                subprocess.run(
                    [_FILEMEND, "--catalog", catalog, *command], capture_output=True, check=True
                )
                seconds[command[0]].append(time.perf_counter() - start)
            time.sleep(1)
        return {
            name: {"median": round(statistics.median(some), 3), "slowest": round(max(some), 3)}
            for name, some in seconds.items()
        }

    def _run(self, catalog, *arguments, **options):
        return measure([_FILEMEND, "--catalog", catalog, *arguments], **options)

    def _new(self, name):
        return self._server.new_database() if self._server else self._scratch / f"{name}.db"

    def _fresh(self, name="copy"):
        loaded = self._loaded[0]
        if self._server:
            copy = self._server.new_database(template=loaded)
        else:
            copy = shutil.copy(loaded, self._new(name))
        os.sync()
        return copy

    def _discard(self, catalog):
        if not self._server:
            catalog.unlink()


def _median(rounds):
    """The middle round, with the seconds of every round and the most memory of any."""
    middle = sorted(rounds, key=lambda one: one["seconds"])[len(rounds) // 2]
    peak = max(one["peak_mb"] for one in rounds)
    return middle | {"peak_mb": peak, "rounds": [one["seconds"] for one in rounds]}


def run(files, folder, steps, postgres, rounds):
    with ExitStack() as stack:
        server = stack.enter_context(Postgres()) if postgres else None
        bench = Bench(files, folder, server, rounds)
        stack.callback(bench.close)
        report = {}
        for step in steps:
            report[step] = getattr(bench, f"step_{step}")()
            print(step, report[step], file=sys.stderr)
    for step, figures in report.items():
        baseline = "join" if step == "import" else "import"
        if step not in ("join", "reads", "small") and baseline in report:
            figures[f"over_{baseline}"] = round(
                figures["per_second"] / report[baseline]["per_second"], 2
            )
            each = "processor_microseconds_each"
            figures[f"processor_over_{baseline}"] = round(figures[each] / report[baseline][each], 2)
    return {"files": files, "back_end": "postgres" if postgres else "sqlite", **report}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=int)
    parser.add_argument("folder", type=Path, help="for the workload, which is kept, and catalogs")
    parser.add_argument("steps", nargs="*", help=f"default: {' '.join(Bench.STEPS)}")
    parser.add_argument("--postgres", action="store_true", help="on a server with default settings")
    parser.add_argument("--rounds", type=int, default=3, help="of the join and the import")
    options = parser.parse_args()
    steps = [step for step in Bench.STEPS if step in (options.steps or Bench.STEPS)]
    print(
        json.dumps(
            run(options.files, options.folder.resolve(), steps, options.postgres, options.rounds),
            indent=2,
        )
    )


if __name__ == "__main__":
    main()
