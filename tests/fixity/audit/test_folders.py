import hashlib
import io
import os
import subprocess
import unicodedata

import pytest

from filemend import JobOptions, Progress, UsageError
from tests.support.catalogs import entry, outcomes
from tests.support.remote_files import FileServer, s3_server


def test_each_kind_of_finding_is_listed_once_and_nothing_changes(drive):
    filemend = drive.sample.filemend
    drive.put({name: name for name in ("same", "rots", "lost", "wanders", "pipe")})
    filemend("load", "-", stdin=filemend("scan", "drive").stdout)
    assert filemend("audit", "drive").stdout == "Passed: 5 intact.\n"
    drive.put({"rots": "ROTS", "born": "born"})
    (drive.path / "lost").unlink()
    (drive.path / "wanders").rename(drive.path / "went")
    (drive.path / "pipe").unlink()
    os.mkfifo(drive.path / "pipe")
    before = drive.catalog.status()
    printed = filemend("audit", "drive", status=3).stdout.splitlines()
    *lines, number, repair, accept, _, _, summary = printed
    assert number == "This is audit 2."
    assert repair == "To restore what is missing from another copy, run `filemend repair`."
    assert accept.endswith("`filemend audit --accept edited,moved,new --from 2`.")
    wanted = dict(new="born", missing="lost", unreadable="pipe", changed="rots", moved="went")  # noqa: C408
    assert [line.split()[:2] for line in lines] == [
        [verdict, str(drive.path / name)] for verdict, name in wanted.items()
    ]
    assert all(f"1 {verdict}" in summary for verdict in wanted)
    report = filemend.json("audit", "drive", status=3)
    assert outcomes(report) == dict.fromkeys([*wanted, "intact"], 1)
    assert report["findings"][-1]["old_path"] == str(drive.path / "wanders")
    assert drive.catalog.status().changelog == before.changelog


def test_identical_copies_are_each_accounted_for(drive):
    drive.record({"a/one": "x", "a/two": "x", "a/three": "x", "stays": "x", "y": "y"})
    (drive.path / "a").rename(drive.path / "b")
    (drive.path / "b/one").unlink()
    drive.put({"y2": "y"})
    assert drive.findings() == [
        ("missing", "a/one"),
        ("moved", "b/three"),
        ("moved", "b/two"),
        ("new", "y2"),
    ]
    assert [one.old_path.rpartition("/")[2] for one in drive.found[1:3]] == ["three", "two"]
    assert drive.found[3].ident == drive.catalog.get(hashlib.sha1(b"y").hexdigest()).ident


def test_files_that_swap_names_have_changed(sqlite_drive):
    sqlite_drive.record({"a": "1", "b": "2"})
    sqlite_drive.put({"a": "2", "b": "1"})
    assert sqlite_drive.findings() == [("changed", "a"), ("changed", "b")]


@pytest.mark.parametrize("options", [{"accept": ["moved"]}, {"accept": ["moved", "new"]}])
def test_the_form_that_a_name_has_on_the_disk_can_be_recorded(drive, options):
    composed, decomposed = (unicodedata.normalize(form, "é/è") for form in ("NFC", "NFD"))
    drive.put({decomposed: "text"})
    drive.catalog.load([f"{hashlib.md5(b'text').hexdigest()}  {drive.path / composed}"])
    assert drive.findings() == []
    assert "another Unicode form" in drive.audit.notes[0]
    assert drive.findings(**options) == []
    assert (drive.audit.passed, drive.audit.accepted, drive.audit.job.edits) == (True, 0, 1)
    manifest = io.BytesIO()
    drive.catalog.export(manifest, format="md5sum")
    subprocess.run(["md5sum", "--check", "--quiet"], input=manifest.getvalue(), check=True)
    assert (drive.findings(), drive.audit.notes) == ([], ())
    assert drive.catalog.report().locations == 1


def test_names_in_nfc_and_nfd_are_one_name(sqlite_drive):
    drive = sqlite_drive
    composed, decomposed = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    drive.record({f"{composed}/{composed}": "x", "odd\n\udcff %41?#": "y"})
    (drive.path / composed / composed).rename(drive.path / composed / decomposed)
    (drive.path / composed).rename(drive.path / decomposed)
    assert drive.findings() == drive.findings(drive.path / decomposed) == []
    assert drive.audit.passed
    drive.put({f"{decomposed}/{composed}": "a second file"})
    assert [verdict for verdict, _ in drive.findings()] == ["new"]


def test_only_what_lies_under_the_sources_is_expected(sqlite_drive):
    sqlite_drive.record({"a/1": "1", "ab/2": "2"})
    (sqlite_drive.path / "ab/2").unlink()
    assert sqlite_drive.findings(sqlite_drive.path / "a") == []


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_any_digest_will_do(sqlite_drive, algorithm):
    drive = sqlite_drive
    drive.put({"a": "a", "b": "rotten", "d": "c"})
    lines = (f"{hashlib.new(algorithm, n.encode()).hexdigest()}  drive/{n}\n" for n in "abc")
    (drive.sample.folder / "sums").write_text("".join(lines))
    drive.catalog.load(drive.sample.folder / "sums")
    assert drive.findings(accept=["moved", "new"]) == [("changed", "b"), ("moved", "d")]
    assert drive.findings() == [("changed", "b")]


def test_an_audit_that_could_check_nothing_does_not_pass(sqlite_drive):
    drive, filemend = sqlite_drive, sqlite_drive.sample.filemend
    assert "No bytes could be checked" in filemend("audit", "drive", status=3).stderr
    drive.put({"a": "a"})
    drive.sample.load(entry(1, (drive.path / "a").as_uri(), sha1=None))
    assert outcomes(filemend.json("audit", "drive", status=3)) == {"unverified": 1}
    assert "Cannot read" in filemend("audit", "typo", status=1).stderr


def test_what_is_behind_a_folder_that_was_not_read_is_not_called_missing(sqlite_drive):
    drive = sqlite_drive
    drive.record({"a/1": "1", "pipe": "2"})
    (drive.path / "a").rename(drive.sample.folder / "elsewhere")
    (drive.path / "a").symlink_to(drive.sample.folder / "elsewhere")
    (drive.path / "pipe").unlink()
    os.mkfifo(drive.path / "pipe")
    assert drive.findings() == [("unreadable", "a/1"), ("unreadable", "pipe")]


def test_root_maps_a_moved_mount(drive):
    drive.record({"a": "a", "b": "b"})
    old, filemend = drive.path, drive.sample.filemend
    drive.path = old.rename(old.with_name("new=mount"))
    assert "--root" in filemend("audit", drive.path, status=3).stderr
    filemend("audit", drive.path, "--root", f"{old}/={drive.path}")
    (drive.path / "b").unlink()
    assert drive.findings(roots={str(old): str(drive.path)}) == [("missing", "b")]


def test_the_catalog_itself_is_no_finding(filemend):
    (filemend.folder / "a").write_text("a")
    filemend("init")
    filemend("audit", ".", "--accept", "moved,new")
    assert outcomes(filemend.json("audit", ".")) == {"intact": 1}


def test_recording_mends_locations_but_never_accepts_a_change(drive):
    drive.record({"a": "a", "b": "b", "c": "c"})
    before = drive.sample.contents()
    drive.put({"a2": "a", "b": "rotten", "n1": "n", "n2": "n"})
    (drive.path / "c").rename(drive.path / "c2")
    dry = drive.catalog.audit(
        drive.path, accept=["moved", "new"], options=JobOptions(dry_run=True, limit=1)
    )
    assert dry.job.forecast.rows == 4
    assert drive.sample.contents() == before
    job = drive.sample.filemend.json(
        "audit", "drive", "--accept", "moved,new", "--submit", status=3
    )["recorded"]
    assert outcomes(job) == {"update": 2, "insert": 1, "exists": 1}
    drive.catalog.accept(job["job"])
    assert drive.findings() == [("changed", "b")]
    drive.catalog.undo(job["job"])
    assert drive.sample.contents() == before


def test_an_interrupted_recording_resumes_without_the_sources(sqlite_drive):
    def interrupt(event):
        if isinstance(event, Progress) and event.phase == "applying":
            raise KeyboardInterrupt

    drive = sqlite_drive
    drive.put({"a": "a"})
    drive.sample.on_event = interrupt
    with pytest.raises(KeyboardInterrupt):
        drive.catalog.audit(drive.path, accept=["moved", "new"])
    drive.sample.on_event = drive.sample.events.append
    (drive.path / "a").unlink()
    assert outcomes(drive.sample.filemend.json("resume", 1)) == {"insert": 1}


def test_a_jobs_options_need_a_job(sqlite_drive):
    with pytest.raises(UsageError, match="--accept"):
        sqlite_drive.catalog.audit(sqlite_drive.path, options=JobOptions(limit=1))


def test_a_file_on_a_web_server_is_audited_by_its_url(sqlite_sample):
    with FileServer({"a b": b"one"}) as server:
        url = f"{server.url}/a%20b"
        assert outcomes(sqlite_sample.catalog.audit(url, accept=["moved", "new"])) == {"new": 1}
        assert sqlite_sample.catalog.audit(url).passed
        server.files["a b"] = b"two"
        assert outcomes(sqlite_sample.catalog.audit(url)) == {"changed": 1}


def test_a_bucket_is_audited_like_a_folder(sqlite_sample):
    filemend = sqlite_sample.filemend
    known = [
        entry(1, "s3://crawls/a/1%20x"),
        entry(2, "s3://crawls/a/2"),
        entry(3, "s3://crawls/b"),
    ]
    sqlite_sample.load(*known)
    with s3_server("crawls", {"a/1 x": b"1", "a/4": b"4"}) as variables:
        env = {name: value for name, value in filemend.env.items() if not name.startswith("AWS_")}
        filemend.env = env | variables
        report = filemend.json("audit", "s3://crawls/a/", status=3)
    assert outcomes(report) == {"intact": 1, "missing": 1, "new": 1}


def test_links_to_folders_are_counted_and_not_named_every_night(sqlite_drive):
    sqlite_drive.load({"sub/a": "first"})
    (sqlite_drive.path / "shortcut").symlink_to("sub")
    result = sqlite_drive.sample.filemend("audit")
    assert "Skipped 1 path, each a link to a folder" in result.stdout
    assert "shortcut" not in result.stdout + result.stderr


def test_a_folder_is_loaded_by_its_url(sqlite_drive):
    sqlite_drive.put({"a b/c": "first"})
    sqlite_drive.sample.filemend("load", (sqlite_drive.path / "a b").as_uri())
    assert sqlite_drive.catalog.audit().counts == {"total": 1, "intact": 1}
