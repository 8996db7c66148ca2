"""Power loss: only what was synced is kept, and the catalog, the copies and bags come back whole.

The catalog is on one disk, and what else a command writes is on another. On one disk, any sync
would commit the file system's journal, and so hide the lack of another.
"""

import os
import shutil
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from pathlib import Path

import bagit
import pytest

from filemend import Catalog, Progress
from filemend._cli import terminal
from filemend._engine import rejects
from filemend._fixity.replicate import copying, mirror_folders
from filemend._model.repair import SET_ASIDE, UNFINISHED
from filemend._store.sql import sqlite
from filemend._system import filesystem
from tests.support.disks import mounted_disk
from tests.support.folders import put, rot, tree
from tests.support.packages import contents, make_bag
from tests.torture.outages import Outages, any_step
from tests.torture.scale import sized
from tests.torture.victim import Victim
from tests.torture.workload import Site, Workload, assert_same

CATALOG, OTHER, BOTH = (0,), (1,), (0, 1)
_CUTS = {CATALOG: "the catalog's disk", OTHER: "the other disk", BOTH: "both disks"}
# By default ext4 commits its journal every five seconds, and would hide a fault now and then.
_OPTIONS = {"ext4": "commit=600", "xfs": "defaults"}
_POINTS = sized(3, 60)
_TO_REPAIR = {"rots": "a" * 300_000, "lost/deep/file": "b" * 100, "gone": "c", "stays": "d"}
_TO_COPY = {f"{n % 2}/deep/{n}": f"file {n} " * 100 for n in range(7)}

pytestmark = pytest.mark.usefixtures("small_steps")


@pytest.fixture(scope="module")
def disks_of(tmp_path_factory):
    """Two disks of a kind of file system."""
    made = {}
    with ExitStack() as stack:

        def disks(kind):
            if kind not in made:
                folder = tmp_path_factory.mktemp(kind)
                pair = (
                    mounted_disk(folder, kind, _OPTIONS[kind], name) for name in ("first", "second")
                )
                made[kind] = list(map(stack.enter_context, pair))
            return made[kind]

        yield disks


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    workload = Workload(tmp_path_factory.mktemp("workload"), files=300)
    return {
        "import": partial(Import, workload),
        "first load": partial(FirstLoad, workload),
        "repair": Repair,
        "replicate": Replicate,
        "update in workers": Update,
        "push": Push,
    }


class Story:
    status = 0

    def finish(self, victim, job):
        """As an operator would. A command that has reported success must need nothing more."""
        jobs = self.site.verified_jobs()
        stopped = next((one for one in jobs or () if one.id == job), None)
        if victim.status == self.status and self.has_reported(victim):
            assert stopped, "the job is lost"
            assert stopped.state == "done"
        elif not stopped or stopped.state != "done":
            Victim(self.site, *(("resume", job) if stopped else self.args)).end(self.status)
        return stopped

    def has_reported(self, victim):
        return "done, after" in victim.stdout


class Import(Story):
    """With its spool and its rejects on the other disk."""

    status = 3

    def __init__(self, workload, first, second):
        self.site, self._second = Site(first, None, workload.loaded), second
        self.args = "import", workload.rows, *self._options()
        self._job = 2

    def _options(self):
        files = "--rejects", self._second / "rejects.jsonl", "--work-dir", self._second / "work"
        return *files, "--batch-size", 20

    def check(self, victim):
        stopped = self.finish(victim, self._job)
        reported = [
            int(line.split()[1]) for line in victim.stderr.splitlines() if "applied " in line
        ]
        assert (stopped.done if stopped else 0) >= max(reported, default=0), "a commit is lost"
        state = self.site.state()
        # Nothing can remove a job's folder from a disk that dies as the job ends.
        files = (state["on disk"] | tree(self._second)).items()
        if victim.has_ended_before_the_cut:
            assert not any("filemend-job-" in at for at, _ in files), "its spool has come back"
        return state | {"on disk": {at: held for at, held in files if "filemend-job-" not in at}}


class FirstLoad(Import):
    """It makes the catalog, and has its spool beside that."""

    status = 0

    def __init__(self, workload, first, second):
        self.site, self._second = Site(first, None), second
        self.args = "load", workload.dump, "--rejects", second / "rejects.jsonl"
        self._job = 1


class Repair(Story):
    def __init__(self, first, second):
        self.site, self.args = Site(first, None), ("repair",)
        self._drive = drive = put(second / "drive", _TO_REPAIR)
        make_bag(drive / "bag", {"payload": "in a bag"})
        (drive / "link").symlink_to("stays")
        shutil.copytree(drive, first / "backup", symlinks=True)
        with Catalog(self.site.location, create=True) as catalog:
            catalog.load(drive, first / "backup")
            self._right = tree(drive)
            self._damaged = {name: rot(drive / name) for name in ("rots", "bag/data/payload")}
            shutil.rmtree(drive / "lost")
            (drive / "gone").unlink()
            (drive / "link").unlink()
            catalog.audit()

    def check(self, victim):
        held = tree(self._drive)
        assert set(self._damaged.values()) <= set(held.values()), "the user's bytes are lost"
        for name in held.keys() & self._right.keys():
            assert held[name] in (self._right[name], self._damaged.get(name))
        for line in victim.stdout.splitlines():
            if line.startswith("restored"):
                name = os.path.relpath(line.split()[1], self._drive)
                assert held.get(name) == self._right[name], "what was reported as restored is lost"
        assert_claims_are_true(self.site, lambda location: location.result == "intact")
        with Catalog(self.site.location) as catalog:
            repairs = catalog.repair()
            assert all(one.is_settled for one in repairs)
            assert victim.status or not repairs, "the record of the repair is lost"
            assert catalog.audit().passed
        bagit.Bag(str(self._drive / "bag")).validate()
        return described(self._drive)


class Replicate(Story):
    """A new mirror, in several batches, by the command's own process."""

    def __init__(self, first, second):
        self.site = Site(first, None)
        self._drive, self._copy = put(first / "drive", _TO_COPY), second / "copy"
        self.args = "replicate", "drive", self._copy, "--rate", 1_000_000
        self._older = {}
        with Catalog(self.site.location, create=True) as catalog:
            self._earlier(catalog)
            (self._drive / "link").symlink_to("0/deep/0")
            (self._drive / "0").chmod(0o500)
            make_bag(self._drive / "bag", {"payload": "in a bag"})
            catalog.load(self._drive)
            self._job = catalog.jobs()[0].id + 1

    def _earlier(self, catalog):
        pass

    def check(self, victim):
        right, held = tree(self._drive), tree(self._copy)
        assert set(self._older.values()) <= set(held.values()), "the user's bytes are lost"
        for name in held.keys() & right.keys():
            assert held[name] in (right[name], self._older.get(name))
        assert_claims_are_true(self.site, lambda one: Path(one.path).name not in self._older)
        self.finish(victim, self._job)
        with Catalog(self.site.location) as catalog:
            assert catalog.replicate("drive", self._copy).counts == {"total": 0}
            assert catalog.audit().passed
        bagit.Bag(str(self._copy / "bag")).validate()
        for path in self._copy, *self._copy.rglob("*"):
            original = self._drive / path.relative_to(self._copy)
            if not path.name.endswith((SET_ASIDE, UNFINISHED)):
                assert path.stat().st_mtime_ns == original.stat().st_mtime_ns, (
                    f"{path} has another time"
                )
        return described(self._copy)


class Update(Replicate):
    """A mirror that is behind by some edits and new files."""

    def _earlier(self, catalog):
        self.args = self.args[:3]
        catalog.load(put(self._drive, {"edited": "old", "also edited": "older"}))
        catalog.replicate("drive", self._copy, where=["name=*edited"])
        self._older = tree(self._copy)
        put(self._drive, {"edited": "new, and longer", "also edited": "newer, and longer"})
        catalog.audit(self._drive, accept=["edited"])


class Push(Story):
    def __init__(self, first, second):
        self.site = Site(first, None)
        self._bags = [make_bag(second / "bags" / name, {"payload": name}) for name in "ab"]
        self._before = contents(second / "bags")
        self.args = "push", second / "bags", "--digest", "sha512"
        with Catalog(self.site.location, create=True) as catalog:
            catalog.load(second / "bags")

    def check(self, victim):
        for bag in self._bags:
            bagit.Bag(str(bag)).validate()
        assert_claims_are_true(self.site, lambda one: "tagmanifest-md5" not in one.path)
        self.finish(victim, 2)
        if is_repeated := victim.status == 3:
            # It has refused, by name, the bags that it could no longer read.
            assert "Input/output error" in victim.stderr
            Victim(self.site, *self.args).end(0)
        for bag in self._bags:
            bagit.Bag(str(bag)).validate()
        result = described(self._bags[0].parent)
        with Catalog(self.site.location) as catalog:
            assert catalog.audit().passed
            for job in [3, 2] if is_repeated else [2]:
                catalog.undo(job)
        assert contents(self._bags[0].parent) == self._before
        return result


def assert_claims_are_true(site, counts):
    """Each of the catalog's locations that `counts` has its file's bytes."""
    with Catalog(site.location) as catalog:
        assert catalog.verify() == []
        for file in list(catalog.files()):
            for path in (Path(one.path) for one in catalog.locations(file.ident) if counts(one)):
                assert path.exists(), f"the catalog claims {path}"
                assert file.sha256 in (None, sha256(path.read_bytes()).hexdigest()), path


def described(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


def in_small_steps():
    """It also has the command say how many rows it has applied, each time."""
    copying._MOST_FILES = 4
    log = terminal._Log.__call__

    def tell(self, event):
        if isinstance(event, Progress) and event.phase == "applying":
            os.write(2, b"applied %d\n" % event.done)
        log(self, event)

    terminal._Log.__call__ = tell


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_only_what_was_synced_outlasts_a_cut(disks_of, kind):
    disk = disks_of(kind)[0]
    synced, grown, unsynced = (disk.path / name for name in ("synced", "grown", "unsynced"))
    for path in synced, grown:
        with filesystem.atomic_write(path) as stream:
            stream.write(b"kept")
    grown.write_bytes(b"lost" * 2000)
    unsynced.write_bytes(b"lost")
    disk.cut_power()
    disk.remount()
    assert synced.read_bytes() == b"kept"
    assert b"lost" not in grown.read_bytes()
    assert not unsynced.exists()


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
@pytest.mark.parametrize(
    "name", ["import", "first load", "repair", "replicate", "update in workers", "push"]
)
def test_a_command_that_loses_power_ends_as_if_it_had_not(
    name, kind, stories, disks_of, tmp_path, chance, did
):
    run = partial(
        Outages(disks_of(kind), tmp_path / "steps").run, stories[name], prepare=in_small_steps
    )
    expected, steps = run()
    assert_same(run(cut=BOTH)[0], expected)
    did("power cuts", f"{name} on {kind}, after its end")
    cuts = chance.sample(list(_CUTS), len(_CUTS))
    for point in range(_POINTS):
        cut, at = cuts[point % len(cuts)], any_step(steps, chance)
        try:
            assert_same(run(cut=cut, at=at)[0], expected)
        except BaseException as error:
            error.add_note(f"{_CUTS[cut]} lost power after {steps[:at]}")
            raise
        did("power cuts", f"{name} on {kind}, of {_CUTS[cut]}")


def _nothing(*given):
    pass


@pytest.mark.parametrize(
    ("name", "module", "function", "loss"),
    [
        ("import", sqlite, "_DURABLE", "a commit is lost"),
        ("import", rejects, "sync", "are missing or damaged"),
        ("repair", os, "fsync", "reported as restored is lost"),
        ("replicate", mirror_folders, "sync_folders", "the catalog claims|has another time"),
        ("push", filesystem, "sync", "the catalog claims"),
    ],
    ids=["SQLite", "rejects", "repair", "replicate", "push"],
)
def test_the_campaign_notices_a_sync_that_is_taken_out(
    name, module, function, loss, stories, disks_of, tmp_path
):
    def prepare():
        in_small_steps()
        setattr(module, function, "PRAGMA synchronous = OFF" if module is sqlite else _nothing)

    run = partial(Outages(disks_of("ext4"), tmp_path / "steps").run, stories[name], prepare=prepare)
    # A job's own files matter only until it has ended.
    steps = run()[1] if name == "import" else []
    commits = [at for at, one in enumerate(steps) if one == "commit"]
    with pytest.raises(AssertionError, match=loss):
        run(cut=BOTH, at=commits[len(commits) // 2] if commits else None)
