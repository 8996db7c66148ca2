"""How long each page of the site takes on a large catalog. The target is 200 ms for every one.

    python -m benchmarks.site 4000000 FOLDER

The catalog has three jobs, each with one edit for every file: a load, an import that gives it a
location, and a `set` that waits for review. It also has a small volume, a mirror of that, and an
audit that misses half of the volume. It stays in FOLDER for the next run. Each page is fetched
whole, by an admin, from a server that has just started and is counting the collection; the worst
time includes the first fetch. The baseline is a fixed reply from the same server.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import workload
from filemend import Catalog, JobOptions
from tests.support.server import Server
from tests.support.site_visitor import Visitor

TARGET_MS = 200
_FETCHES = 9
_AUDITED = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("size", type=int, help="files, and edits in each job")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch-size", type=int, default=100, help="edits in each editgroup")
    parser.add_argument("--catalog", help="a PostgreSQL URL to use instead of SQLite")
    args = parser.parse_args()
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    location = args.catalog or folder / f"site-{args.size}-{args.batch_size}.db"

    with Catalog(location, create=True) as catalog:
        if not catalog.jobs():
            _fill(catalog, folder, args.size, args.batch_size)
        jobs = [(job.state, job.edits) for job in catalog.jobs()]
        if jobs != [
            ("done", _AUDITED),
            ("done", _AUDITED),
            ("submitted", args.size),
            ("done", args.size),
            ("done", args.size),
        ]:
            parser.error("the catalog is not as this benchmark leaves it: remove it")
        addresses, token = _addresses(catalog, args.size), catalog.issue_token("curator")
    with Server(location) as server:
        session = Visitor(server).sign_in(token).session
        baseline = _timed(session, f"{server.url}/robots.txt")["median_ms"]
        pages = {name: _timed(session, server.url + path) for name, path in addresses.items()}

    slowest = max(pages, key=lambda name: pages[name]["worst_ms"])
    for page in pages.values():
        page["times_baseline"] = round(page["median_ms"] / baseline, 1)
    report = {
        "files": args.size,
        "batch_size": args.batch_size,
        "target_ms": TARGET_MS,
        "met": pages[slowest]["worst_ms"] <= TARGET_MS,
        "slowest": slowest,
        "worst_ms": pages[slowest]["worst_ms"],
        "baseline_ms": baseline,
        "pages": pages,
    }
    print(json.dumps(report))


def _fill(catalog: Catalog, folder: Path, size: int, batch_size: int) -> None:
    catalog.add_editor("curator", admin=True)
    options = {"editor": "backfill-bot", "batch_size": batch_size}
    catalog.load(workload.dump(folder, size), options=JobOptions(**options))
    catalog.import_(workload.scan_rows(folder, size), options=JobOptions(**options))
    catalog.set("content_scope=abstract", all=True, options=JobOptions(submit=True, **options))
    with tempfile.TemporaryDirectory(dir=folder) as disks:
        (drive := Path(disks, "drive")).mkdir()
        paths = [drive / f"{number}.txt" for number in range(_AUDITED)]
        for path in paths:
            path.write_text(path.name)
        catalog.load(drive, options=JobOptions(**options))
        catalog.replicate("drive", Path(disks, "copy"), options=JobOptions(**options))
        for path in paths[::2]:
            path.unlink()
        catalog.audit()


def _addresses(catalog: Catalog, size: int) -> dict[str, str]:
    """A file picked by number lies anywhere in a job, so its edit gives a key deep in the lists."""
    sha1, _, sha256, _, _ = workload.values_of(size // 2)
    edits = (catalog.history(workload.sha1_of(number))[0] for number in range(min(size, 50)))
    deep = max(edits, key=lambda change: change.editgroup.changelog_index)
    editgroup = deep.editgroup
    url, capture, *_ = (one.url for one in catalog.get(sha1).urls)
    waiting = catalog.changes(3, limit=1)[0].editgroup
    return {
        "overview": "/",
        "search by SHA-1, and the file": f"/search?q={sha1}",
        "search by SHA-256, and the file": f"/search?q={sha256}",
        "search by name, and the file": f"/search?q={size // 2}.pdf",
        "search by path, and the file": f"/search?q=/archive/{size // 2000}/{size // 2}.pdf",
        "search by URL, and the file": f"/search?q={url}",
        "search by a capture's URL, and the file": f"/search?q={capture}",
        "search by a rare word": f"/search?q={size // 2}",
        "search by a word that every name has": "/search?q=pdf",
        "search by a rare word and a common one": f"/search?q=pdf+{size // 2}",
        "files with a URL": f"/files?where=url={url}",
        "files with a word": f"/files?words={size // 2}",
        "files with a word that every name has": "/files?words=pdf",
        "search by folder": "/search?q=/archive",
        "search by part of a name": "/search?q=77.pd",
        "search in which nothing is found": "/search?q=nowhere",
        "files": "/files",
        "files, a late page": f"/files?after={size - 100}",
        "files of a rare type": "/files?type=text/html",
        "files with a gap, of which there are none": "/files?missing=any",
        "files in a large folder": "/files?folder=/archive",
        "files of a job": "/files?where=job=2",
        "files by a pattern that none fits": "/files?where=name=*.tif",
        "volumes": "/volumes",
        "volume": "/volume/drive",
        "mirror": "/volume/copy",
        "where a mirror is behind": "/volume/copy/behind",
        "loose locations": "/loose",
        "a folder of folders": "/folder/1?depth=2",
        "a folder of files": "/folder/1",
        "locations": "/locations",
        "locations checked lately": "/locations?checked=30d",
        "locations of an age that none has": "/locations?checked=90d",
        "locations unchecked for a year": "/locations?checked=overdue",
        "open findings": "/findings",
        "open findings of a kind that none has": "/findings?kind=corrupt",
        "files with one copy": "/risks?risk=one-copy",
        "duplicates, of which there are none": "/duplicates",
        "audits": "/audits",
        "audit": "/audit/2",
        "audit, one kind": "/audit/2?verdict=missing",
        "file": f"/file/{deep.after.ident}",
        "jobs": "/jobs",
        "load": "/job/1",
        "import": "/job/2",
        "import, a late page": f"/job/2?after={deep.edit_id}",
        "import, a rare field": f"/job/2?field=mimetype&after={deep.edit_id}",
        "import, a field that it never changed": "/job/2?field=extra",
        "import, a pair of types": "/job/2?old=application/pdf&new=text/html",
        "import, a pair that it never had": "/job/2?old=application/pdf&new=image/png",
        "import, rejects": "/job/2/rejects",
        "import, late editgroups": f"/job/2/editgroups?after={editgroup.ident}",
        "undo preview of the import": "/job/2/undo",
        "undo preview of the load": "/job/1/undo",
        "undo preview of an editgroup": f"/editgroup/{editgroup.ident}/undo",
        "review": "/review",
        "waiting job": "/job/3",
        "waiting editgroups": "/job/3/editgroups?waiting=yes",
        "waiting editgroup": f"/editgroup/{waiting.ident}",
        "editgroup": f"/editgroup/{editgroup.ident}",
        "editor": "/editor/backfill-bot",
        "editor, an old page": f"/editor/backfill-bot?before={editgroup.ident}",
        "changelog": "/changelog",
        "changelog, the oldest page": "/changelog?before=51",
    }


def _timed(session, url: str) -> dict[str, float]:
    times = []
    for _ in range(_FETCHES):
        start = time.perf_counter()
        session.get(url, timeout=600).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return {"median_ms": round(statistics.median(times), 1), "worst_ms": round(max(times), 1)}


if __name__ == "__main__":
    main()
