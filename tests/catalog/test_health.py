"""`status --check`, and the fates of files."""

import os
import shutil
import threading
from datetime import timedelta

import pytest
from msgspec.structs import replace

from filemend import Observation, UsageError
from filemend._catalog.finding_lists import tally_of
from filemend._model.location import LocationFilter
from filemend._volumes import survey
from tests.support.catalogs import digest
from tests.support.folders import put, rot, upgraded
from tests.support.packages import make_bag
from tests.support.volumes import collection


@pytest.fixture
def own(sample):
    sample.drive = collection(sample.folder / "drive")
    sample.catalog.load(sample.drive)
    return sample


def kinds(catalog, **asked):
    return [one.kind for one in catalog.health(**asked).problems]


def edit(path, text):
    time = path.stat().st_mtime + 100
    path.write_text(text)
    os.utime(path, (time, time))


def test_a_catalog_without_a_volume_is_not_well(filemend):
    filemend("status", "--check", status=1)
    filemend("init")
    said = filemend("status", "--check", status=3).stdout
    assert said == "Not well: the catalog has no volume to watch.\n"
    assert "fixity" not in filemend.json("status")


def test_a_finding_is_open_since_its_first_failing_check_after_the_last_pass(own, location):
    catalog, path = own.catalog, own.drive / "part0/0.txt"
    said = own.filemend("status", "--check").stdout
    assert said == "Well: no finding is open; 1 of 1 volume online; 12 locations never checked.\n"
    for _ in range(3):
        rot(path)
        catalog.audit()
    first = catalog.checks(path)[0].checked
    path.unlink()
    catalog.audit()
    catalog.audit(own.drive / "part1")
    said = own.filemend("status", "--check", status=3).stdout
    assert said == f"Not well: 1 finding is open, since {first[:10]}.\n"
    assert own.filemend.json("status")["fixity"]["findings"] == {"count": 1, "since": first}
    assert "`filemend repair`" in own.filemend("status").stdout
    within = (LocationFilter(under=f"{own.drive}/part{number}") for number in range(2))
    assert [catalog._store.fixity.failed_checks(one).count for one in within] == [1, 0]

    catalog = upgraded(own, location)
    assert catalog.health().findings.since == first
    catalog.audit(accept=["missing"])
    assert catalog.health().is_well


def test_a_removable_volume_may_be_offline_but_its_checks_age(own):
    own.catalog.audit()
    own.drive.rename(own.folder / "shelved")
    said = own.filemend("status", "--check", status=3).stdout
    assert said == "Not well: 1 volume is offline: drive (its folder is not there).\n"
    own.catalog.set_volume("drive", removable=True)
    assert kinds(own.catalog, within="1h") == []
    assert own.catalog.health(within=timedelta(0)).overdue == 12


def test_what_was_never_checked_here_is_not_within(own):
    catalog = own.catalog
    catalog.load([Observation(id="only an id", sha1=digest("elsewhere"))])
    catalog.audit(own.drive / "part0")
    assert "8 locations have not" in own.filemend("status", "--within", "90d", status=3).stdout
    catalog.audit()
    assert catalog.health(within="90d").is_well
    assert catalog.health().oldest_check == catalog.volumes()[0].oldest_check
    catalog.move_volume("drive", shutil.move(own.drive, own.folder / "nas"))
    moved = catalog.health(within="90d")
    assert (moved.overdue, moved.never_checked, moved.oldest_check) == (12, 12, None)


def test_a_file_that_a_bag_has_not_fetched_needs_no_check_and_no_copy(sample):
    bag = make_bag(sample.folder / "bag")
    absent = next(one for one in (bag / "data").rglob("*") if one.is_file())
    absent.unlink()
    (bag / "fetch.txt").write_text(f"https://a.example/x - {absent.relative_to(bag)}\n")
    sample.catalog.load(bag)
    sample.catalog.audit()
    assert sample.catalog.report().results["unfetched"] == 1
    assert kinds(sample.catalog, within="1d", copies=1) == []


@pytest.mark.parametrize("asked", [{"within": "soon"}, {"within": ""}, {"copies": 0}])
def test_a_check_that_makes_no_sense_is_refused(sqlite_sample, asked):
    with pytest.raises(UsageError):
        sqlite_sample.catalog.health(**asked)


def test_a_volume_that_does_not_answer_is_offline_and_holds_up_no_other(own, monkeypatch):
    own.catalog.load(collection(own.folder / "dead", "two"))
    revived, asked, recognise = threading.Event(), [], survey.recognise

    def hanging(store, volume):
        if volume.name == "dead":
            asked.append(volume)
            revived.wait()
        return recognise(store, volume)

    monkeypatch.setattr(survey, "recognise", hanging)
    monkeypatch.setattr("filemend._volumes.probing._SECONDS_TO_ANSWER", 2)
    try:
        assert "dead (it has not answered" in own.catalog.health().verdict
        assert [one.state for one in own.catalog.health().volumes] == ["offline", "online"]
        assert len(asked) == 1
    finally:
        revived.set()
    assert own.catalog.health().is_well


def fates(catalog):
    report = catalog.report()
    assert report.lost == catalog.report(where=["size>0"]).lost
    found = {}
    for fate in "lost", "superseded", "unlocated":
        found[fate] = {one.sha1 for one in catalog.files(where=[f"fate={fate}"])}
        assert getattr(report, fate).count == len(found[fate])
    return found


def test_old_versions_are_not_losses(sample):
    catalog, names = sample.catalog, ("edited", "gone", "rotted", "open", "moved", "stays")
    drive = put(sample.folder / "drive", {name: name for name in names})
    catalog.load(drive, put(sample.folder / "old", {"retired": "retired"}))
    catalog.load([Observation(id=name, sha1=digest(name), size=6) for name in ("listed", "undone")])
    catalog.undo(catalog.load(put(sample.folder / "other", {"undone": "undone"})).id)
    catalog.retire_volume("old")
    edit(drive / "edited", "edited again")
    rot(drive / "rotted")
    (drive / "gone").unlink()
    job = catalog.audit(accept=["edited", "missing", "corrupt"]).job
    rot(drive / "open")
    (drive / "moved").rename(drive / "elsewhere")
    catalog.audit()
    assert fates(catalog) == {
        "lost": set(map(digest, ("gone", "rotted", "open", "retired"))),
        "superseded": {digest("edited")},
        "unlocated": {digest("listed"), digest("undone")},
    }
    assert [catalog.health(copies=copies).too_few_copies for copies in (1, 2)] == [2, 5]
    catalog.undo(job.id)
    assert fates(catalog)["superseded"] == set()


def test_a_mirror_is_behind_or_has_findings_and_its_old_versions_need_no_copies(own):
    catalog, copy = own.catalog, collection(own.folder / "copy")
    (copy / "part1/1.txt").unlink()
    catalog.load(copy)
    store = catalog._store
    drive, mirror = (store.volumes.layout().by_name[name] for name in ("drive", "copy"))
    store.volumes.save(
        replace(mirror, mirror_of=drive.id, mirrored_since=store.mirrors.last_edit())
    )
    edit(own.drive / "part0/0.txt", "a new version")
    catalog.audit(own.drive, accept=["edited"])
    health = catalog.health()
    assert [(one.mirror_of, one.behind) for one in health.volumes] == [("drive", 1), (None, 0)]
    assert tally_of(store).by_kind() == {"lacking": 1}
    assert (health.findings.count, health.too_few_copies) == (1, 12)
    assert fates(catalog)["superseded"] == {digest("one 0")}
    catalog.retire_volume("copy")
    assert (fates(catalog)["superseded"], fates(catalog)["lost"]) == ({digest("one 0")}, set())
