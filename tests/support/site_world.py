"""A small catalog with accounts, filled as its users would fill it."""

import json
from itertools import count

import pytest
from msgspec.structs import replace

from benchmarks import workload
from filemend import Catalog, JobOptions, Url
from filemend._catalog.catalog_reader import CatalogReader
from filemend._catalog.editing import signed_in
from tests.support.samples import CUT_PDF, LOGIN_PAGE, pdf, stored_as

# It would close an attribute or an element, and add one that tests look for.
MARKUP = "\"'></title></textarea><img class=injected src=x onerror=alert(1)>{{7*7}}"


def ident(number):
    return workload.ident_of("file", number)


class World:
    """Files are numbered. Each has a SHA-1 and a claimed type until `mend` completes it."""

    def __init__(self, location, folder):
        self.location = location
        self.catalog = Catalog(location, create=True)
        self._served = CatalogReader(location)
        self._folder = folder
        self._numbers = count()
        self.catalog.add_editor("curator", admin=True)
        self.catalog.add_editor("cataloguer")
        self.tokens = {name: self.catalog.issue_token(name) for name in ("curator", "cataloguer")}

    def close(self):
        self.catalog.close()
        self._served.store.close()

    def load(self, numbers, *records, **options):
        lines = [*map(workload.dump_line, numbers), *(json.dumps(one) + "\n" for one in records)]
        return self.catalog.load(self.written(lines), options=_options(options)).id

    def mend(self, numbers, *lines, **options):
        path = self.written([*map(workload.row_line, numbers), *lines])
        return self.catalog.import_(path, options=_options(options)).id

    def backfill(self, files, first=0, **options):
        """Loads files with these bytes and claimed types, numbered in order, and reads them."""
        papers = self._folder / "papers"
        papers.mkdir()
        records = []
        for number, (content, mimetype) in enumerate(files, first):
            (papers / f"{number}.pdf").write_bytes(content)
            records.append(stored_as(number, content, mimetype) | {"ident": ident(number)})
        self.load([], *records)
        return self.catalog.backfill(papers, options=_options(options)).id

    def drive(self, contents):
        """Loads a folder with these bytes at these paths."""
        drive = self._folder / "drive"
        for name, content in contents.items():
            (drive / name).parent.mkdir(parents=True, exist_ok=True)
            (drive / name).write_bytes(content)
        self.catalog.load(drive, options=_options({}))
        return drive

    def written(self, lines):
        path = self._folder / f"input-{next(self._numbers)}.json"
        path.write_text("".join(lines))
        return path

    def edit(self, number, *, accept=True, description="By hand.", evidence=None, **values):
        """Changes a file in an editgroup that no job owns, and gives its ident."""
        file = replace(self.file(number), **values)
        with self.editing("curator" if accept else "cataloguer") as changes:
            editgroup = changes.open_editgroup(description, evidence)
            changes.update_file(editgroup, file.ident, file, evidence)
            if accept:
                changes.accept_editgroup(editgroup)
            else:
                changes.submit_editgroup(editgroup, True)
        return editgroup

    def merge(self, number, into):
        with self.editing("curator") as changes:
            editgroup = changes.open_editgroup("Merge.", None)
            changes.redirect_file(editgroup, ident(number), ident(into), None)
            changes.accept_editgroup(editgroup)

    def comment(self, editgroup, text, extra=None):
        with self.editing("cataloguer") as changes:
            changes.annotate(editgroup, text, extra)

    def file(self, number):
        return self.catalog.get(ident(number))

    def editgroups(self, job):
        changes = self.catalog.changes(job, limit=10_000)
        return list(dict.fromkeys(change.editgroup.ident for change in changes))

    def complete(self):
        status = self.catalog.status()
        return status.files - status.incomplete

    def editing(self, name):
        return signed_in(self._served, self.tokens[name])


def _options(options):
    return JobOptions(**{"editor": "backfill-bot", **options})


def interrupt(world, start, phase="indexing"):
    """Stops the job that `start` runs on a catalog, as Ctrl-C would, once it comes to a phase."""

    def stop(event):
        if getattr(event, "phase", None) == phase:
            raise KeyboardInterrupt

    with Catalog(world.location, watch=stop) as catalog, pytest.raises(KeyboardInterrupt):
        start(catalog)


def fill_with_warnings(world, disputed):
    """Gives a job that disputes the first files' types, finds the next cut, and refutes one."""
    rare = [(pdf(number), f"application/x-rare-{number % 12}") for number in range(disputed)]
    return world.backfill([*rare, (CUT_PDF, "application/pdf"), (LOGIN_PAGE, "text/csv")])


def fill_with_markup(world):
    """Puts MARKUP into every field that people write, and gives the pages that show it."""
    claimed = json.loads(workload.dump_line(2)) | {"mimetype": MARKUP}
    world.load(range(2), claimed, description=MARKUP)
    url = Url(url=f"http://a.example/{MARKUP}", rel=MARKUP)
    values = {
        "mimetype": MARKUP,
        "content_scope": MARKUP,
        "urls": (url,),
        "extra": {MARKUP: MARKUP},
    }
    said = {"description": MARKUP, "evidence": {MARKUP: MARKUP}}
    accepted = world.edit(0, **said, **values)
    waiting = world.edit(1, accept=False, **said, **values)
    world.comment(waiting, MARKUP, {MARKUP: MARKUP})
    job = world.mend([2], json.dumps({"sha1hex": MARKUP}) + "\n", description=MARKUP)
    disputing = world.backfill([(pdf(0), f"application/{MARKUP}")], first=3)
    name = MARKUP.replace("/", "")
    drive = world.drive({f"a/{name}": b"twice", f"b/{name}": b"twice", f"gone/{name}": b"once"})
    (drive / "gone" / name).unlink()
    world.catalog.set_volume("drive", storage=MARKUP)
    world.catalog.audit()
    return [
        *(
            "/files",
            "/risks",
            "/duplicates",
            "/findings",
            "/locations",
            "/volumes",
            "/volume/drive",
            "/audit/1",
            f"/file/{world.catalog.get(drive / 'a' / name).ident}",
        ),
        *(f"/job/{disputing}", f"/job/{disputing}/warnings"),
        *("/", "/jobs", "/review", "/changelog", "/editor/cataloguer", f"/file/{ident(0)}"),
        *(f"/job/{job}", f"/job/{job}/rejects", f"/job/{job}/editgroups", f"/job/{job}/undo"),
        *(f"/editgroup/{waiting}", f"/editgroup/{accepted}", f"/editgroup/{accepted}/undo"),
    ]
