"""The collection's totals, its files at risk, and audits with their findings."""

import os
import time

import pytest

from tests.support.folders import put, rot
from tests.support.packages import make_bag
from tests.support.samples import dumped
from tests.support.site_visitor import Visitor
from tests.support.volumes import collection


@pytest.fixture
def drive(world):
    """Audit 1 has found each file to be what its name says."""
    names = "corrupt", "edited", "missing", "missing-too", "moved", "intact"
    spares = {"spare/a": b"corrupt", "spare/b": b"intact"}
    drive = world.drive({name: name.encode() for name in names} | spares)
    before = (drive / "corrupt").stat()
    (drive / "corrupt").write_bytes(b"c0rrupt")
    os.utime(drive / "corrupt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (drive / "edited").write_bytes(b"edited again")
    os.utime(drive / "edited", (0, time.time() + 60))
    (drive / "missing").unlink()
    (drive / "missing-too").unlink()
    (drive / "moved").rename(drive / "elsewhere")
    (drive / "new").write_bytes(b"new")
    world.catalog.audit()
    return drive


def listed(page):
    return sorted(
        zip(page.texts(".finding .badge"), page.texts(".finding header bdi"), strict=True)
    )


def marks(page):
    """By the last part of each path."""
    return {
        one.header.bdi.text.rpartition("/")[2]: one.select_one(".outcome").text[2:]
        for one in page.soup.select(".dealt-with")
    }


def accept(page, name):
    return page.submit("Accept this finding", within=f".finding:-soup-contains('/{name}')")


def test_the_front_page_has_the_verdict_of_status(world, visitor, on_each_back_end):
    def verdict(status):
        page = visitor.current("/")
        assert f"{page.text('h1')}\n" == on_each_back_end("status", "--check", status=status).stdout
        return page

    drive = world.drive({"a": b"a", "b": b"b"})
    assert verdict(0).soup.select("#verdict.good")
    rot(drive / "a")
    world.catalog.audit()
    page = verdict(3)
    assert "filemend repair" in page.text("#verdict")
    assert listed(page.follow("#verdict a")) == [("corrupt", f"{drive}/a")]
    drive.rename(drive.with_name("unplugged"))
    assert "/volume/drive" in verdict(3).links("#verdict a")


def test_the_figures_are_the_reports_and_lead_to_their_files(world, drive, visitor):
    report, overview = world.catalog.report(), visitor.get("/")
    assert overview.text("#size dd") == f"{report.unique_bytes} B"
    assert "within 30 days 8 100%" in overview.texts("#checked tr")
    assert len(overview.follow("#checked a").texts(".location")) == 8
    corrupt = visitor.get("/risks", risk="corrupt")
    assert listed(corrupt) == [("corrupt", f"{drive}/corrupt")]
    assert "filemend repair" in corrupt.text("#commands")
    assert "filemend repair" in corrupt.follow(".finding header a").text("#locations")
    assert "no good copy" in visitor.get("/search", q="missing-too").text("#locations")

    single = visitor.get("/risks", risk="one-copy")
    assert single.text("#risks .chosen a") == str(len(single.texts("#files th a"))) == "2"
    assert overview.text("#one-copy dd") == "2"
    assert f"{drive}/spare/a · drive" in single.texts("#files th div")
    assert single.texts("#files .badge") == ["intact", "intact"]
    assert single.text("#advice pre") == "filemend replicate drive DESTINATION"
    assert visitor.get("/risks", risk="unchecked").text("#locations") == "There are none."
    duplicates = visitor.get("/duplicates")
    assert duplicates.texts("#totals dd") == ["1", "1", "6 B"]
    places = [f"{drive}/{name} · drive intact" for name in ("intact", "spare/b")]
    assert sorted(duplicates.texts("#files th div")) == places
    assert duplicates.follow("#totals a").texts("#files th a") == ["intact"]
    assert len(visitor.get("/files", copies="0").texts("#files th a")) == report.no_copy.count


def test_each_location_shows_its_volume_and_its_own_result(world, visitor):
    drive = world.drive(dict.fromkeys(["a", "b", "c"], b"thrice"))
    world.catalog.audit()
    rot(drive / "a")
    world.catalog.audit()
    duplicates = visitor.get("/duplicates")
    assert duplicates.texts("#files .badge") == ["intact", "intact", "corrupt"]
    page = duplicates.follow("#files th a")
    assert page.text("#copies").startswith("It has one copy only, and 1 duplicate.")
    assert page.texts("#locations .badge") == ["corrupt", "intact", "intact"]
    assert page.links(".holding header a") == ["/volume/drive"]
    assert page.links(".last-intact a") == ["/audit/1"]


def test_an_offline_volume_is_shown_and_cannot_be_accepted(world, admin):
    drive = world.drive({"a": b"a"})
    drive.rename(drive.with_name("unplugged"))
    world.catalog.audit()
    page = admin.get("/audit/1", verdict="offline")
    assert (page.text("#state"), page.texts(".finding .badge")) == ("not passed", ["offline"])
    assert "volume drive" in page.text(".finding")
    assert not page.soup.select("main form")
    assert "--accept" not in page.text("#commands")
    admin.post("/audit/1/accept?verdict=offline", {"csrf": admin.csrf}, status=409)
    drive.with_name("unplugged").rename(drive)
    admin.current("/")
    assert marks(admin.get("/audit/1")) == {"drive": "settled"}


def test_a_change_of_a_volume_has_a_page_and_can_be_undone_there(world, admin):
    drive = world.drive({"a": b"a", "b": b"b"})
    (drive / "a").unlink()
    world.catalog.audit()
    nas = drive.rename(drive.with_name("nas"))
    moved = world.catalog.move_volume("drive", nas)
    assert f"moved from {drive} to {nas}" in admin.get(f"/job/{moved.id}").text()
    assert admin.get("/search", q="a").text("#locations .time") == "missing"
    assert admin.get("/search", q="b").text("#locations .time") == "not checked yet"

    renamed = world.catalog.set_volume("drive", name="photos")
    preview = admin.get(f"/job/{renamed.id}").follow(".heading .actions a")
    assert "Volume photos: renamed to drive." in preview.texts(".note")
    admin.await_state(preview.submit("Undo this job").path, "done")
    retired = world.catalog.retire_volume("drive")
    assert "no-copy-left" in admin.get(f"/job/{retired.id}").text("#outcomes")


def test_a_large_catalog_is_counted_in_the_background_and_says_when(world, visitor):
    world.load(range(20_000))
    assert "not been counted yet" in visitor.get("/").text("#age")
    deadline = time.monotonic() + 60
    while "were counted at 20" not in visitor.get("/").text("#age"):
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_an_audit_lists_its_findings_and_only_an_admin_accepts_them(world, drive, visitor, server):
    audit = visitor.get("/audits").follow("tbody th a")
    assert audit.text("#state") == "not passed"
    found = sorted(audit.texts(".finding .badge"))
    assert found == ["corrupt", "edited", "missing", "missing", "moved", "new"]
    moved = visitor.get("/audit/1", verdict="moved").texts(".finding p")
    assert moved == [f"volume drive · was {drive}/moved"]
    assert not audit.soup.select("main form")
    editor = Visitor(server).sign_in(world.tokens["cataloguer"])
    for stranger, form in (visitor, {}), (editor, {"csrf": editor.csrf}):
        stranger.post("/audit/1/accept?verdict=new", form, status=403)
    assert len(world.catalog.audits()) == 1


def test_a_stray_in_a_bag_is_an_open_finding(world, visitor, tmp_path):
    world.catalog.load(bag := make_bag(tmp_path / "bag"))
    (bag / "data/stray").write_text("stray")
    world.catalog.audit()
    page = visitor.current("/findings")
    assert (page.text("h1"), page.texts(".finding .badge")) == ("1 open finding", ["stray"])
    assert f"{bag}/data/stray" in page.text(".finding")


def test_a_list_of_files_says_where_another_copy_has_failed(world, visitor):
    drive = world.drive({"a": b"same", "b": b"same"})
    (drive / "a").unlink()
    world.catalog.audit()
    assert visitor.get("/files").texts("#files .alarm") == ["1 missing elsewhere"]


def test_no_command_on_a_page_accepts_a_loss_when_it_is_pasted(drive, visitor):
    for path in "/findings", "/audit/1":
        accepting = [one for one in visitor.get(path).texts("#commands pre") if "--accept" in one]
        assert [one for one in accepting if "missing" in one or "corrupt" in one] == [
            "filemend audit PATH --accept missing --from 1"
        ]


def test_open_findings_shrink_as_they_are_dealt_with_and_their_audit_marks_them(
    world, drive, admin
):
    def still_open():
        page, count = admin.current("/findings"), world.catalog.health().findings.count
        assert page.text("h1").startswith(f"{count or 'No'} open finding")
        assert len(listed(page)) == count
        return page

    (drive / "unseen").write_bytes(b"unseen")
    assert len(listed(still_open())) == 5
    world.catalog.repair(drive / "corrupt")
    on_disk = {path: path.read_bytes() for path in drive.iterdir() if path.is_file()}
    page = accept(still_open(), "edited")
    assert (page.path, page.text(".closing")) == ("/findings", "Accepted 1 finding, in job 2 .")
    assert "Started by curator" in page.follow(".closing a").text()
    assert [kind for kind, _ in listed(still_open())] == ["missing", "missing", "moved"]
    assert marks(admin.get("/audit/1")) == {"corrupt": "repaired", "edited": "accepted"}
    repair = admin.get("/audit/2")
    assert (marks(repair), repair.texts("main form, #commands")) == ({"corrupt": "repaired"}, [])

    shown_before = admin.get("/audit/1", verdict="moved")
    for verdict in "new", "missing", "moved":
        page = admin.get("/audit/1", verdict=verdict).submit("Accept these findings")
        assert page.address == f"/audit/1?verdict={verdict}#findings"
        assert set(marks(page).values()) == {"accepted"}
        assert not page.texts("main form, #commands")
    shown_before.submit("Accept these findings", status=409)
    assert not listed(still_open())
    findings = []
    world.catalog.audit(found=findings.append)
    assert [(one.verdict, one.path) for one in findings] == [("new", f"{drive}/unseen")]
    assert {path: path.read_bytes() for path in on_disk} == on_disk


def test_accepting_all_of_a_kind_takes_the_rest_and_names_what_is_left(world, admin):
    drive = world.drive({"old": b"old"})
    put(drive, {name: name for name in ("deleted", "chmod", "rewritten", "untouched")})
    world.catalog.audit()
    page = admin.get("/audit/1", verdict="new")
    (drive / "deleted").unlink()
    (drive / "chmod").chmod(0o600)
    (drive / "rewritten").write_bytes(b"not what was shown")
    page = page.submit("Accept these findings")
    line = page.soup.select_one(".closing p").text
    assert line.startswith("Accepted 2 findings, in job 2. Left 2 findings:")
    assert "/deleted (audit 2 found that it is no longer there)" in line
    assert "/rewritten (audit 2 found that it has changed again)" in line
    assert marks(page) == {"chmod": "accepted", "untouched": "accepted", "deleted": "settled"}
    assert not page.soup.select("main form")


def test_damage_is_accepted_only_alone(world, drive, admin):
    page = admin.get("/audit/1", verdict="changed").submit("Accept these findings")
    assert "/corrupt (what is corrupt is accepted only alone)" in page.text(".closing")
    assert marks(accept(page, "corrupt")) == {"corrupt": "accepted", "edited": "accepted"}


def test_a_finding_that_cannot_be_accepted_has_a_reason_and_no_button(world, admin, tmp_path):
    drive = world.drive({"a": b"a", "b": b"b"})
    make_bag(tmp_path / "bag", {"a": "right"})
    world.catalog.load(tmp_path / "bag")
    (tmp_path / "bag/data/a").write_bytes(b"wrong")
    (drive / "a").unlink()
    world.catalog.audit()
    world.catalog.move_volume("drive", drive.rename(tmp_path / "nas"))
    for address in "/audit/1", "/findings":
        page = admin.get(address)
        assert not page.soup.select("main form"), address
        moved, in_a_bag = sorted(page.texts(".standing"))
        assert ("has been moved" in moved, "manifests" in in_a_bag) == (True, True)
    refusal = admin.post("/audit/1/accept?verdict=missing", {"csrf": admin.csrf}, status=409)
    assert "has been moved" in refusal.text()


def test_the_list_has_every_open_finding_once_with_those_of_mirrors(world, visitor, tmp_path):
    drive, copy = (collection(tmp_path / name, count=130) for name in ("drive", "copy"))
    for path in sorted(copy.glob("part0/*"))[:30]:
        path.unlink()
    world.catalog.load(drive)
    world.catalog.load(copy)
    for path in [*drive.glob("part1/*"), *drive.glob("part2/1*")]:
        path.unlink()
    audit = world.catalog.audit()
    first = visitor.current("/findings")
    paths = [path for page in first.pages() for path in page.texts(".finding header bdi")]
    count = world.catalog.health().findings.count
    assert len(set(paths)) == len(paths) == count == int(first.text("h1").split()[0]) > 80
    assert paths[:-30] == sorted(paths[:-30])
    assert {kind for kind, _ in listed(visitor.get("/findings", volume="copy"))} == {"lacking"}

    world.catalog.audit(copy, accept=["lacking"])
    assert visitor.current("/findings", volume="copy").text("h1") == "No open findings in copy"
    assert set(marks(visitor.get(f"/audit/{audit.id}", verdict="lacking")).values()) == {"accepted"}


def test_a_types_figure_counts_all_its_spellings_as_its_list_does(world, visitor):
    types = "text/html", "text/html; charset=UTF-8", "TEXT/HTML", "image/gif"
    world.catalog.load([dumped(number) | {"mimetype": name} for number, name in enumerate(types)])
    overview = visitor.get("/")
    assert len(overview.links("#types a")) == 2
    assert "text/html 3" in overview.text("#types")
    assert len(overview.follow("#types a").links("#files th a")) == 3
