"""A load takes no new file that an audit would call suspect, or moved and corrupt."""

import gzip
import lzma
import os
import random
import shutil
from pathlib import Path

import pytest

from filemend import Catalog, JobOptions
from tests.support.buckets import bucket, pdf  # noqa: F401
from tests.support.folders import put

REPORT = pdf("report", 3000)
NOISE = random.Random(2).randbytes(9000)
LOCKED = NOISE[: len(REPORT) + 16]


@pytest.fixture
def drive(tmp_path):
    put(tmp_path / "drive", {"kept": "kept", "papers/notes.txt": "notes"})
    (tmp_path / "drive/papers/report.pdf").write_bytes(REPORT)
    return tmp_path / "drive"


@pytest.fixture
def catalog(tmp_path, drive):
    with Catalog(tmp_path / "catalog.db", create=True) as catalog:
        catalog.load(drive)
        yield catalog


def new_findings(catalog):
    found = []
    catalog.audit(found=found.append)
    return {Path(one.path).name: one.kind for one in found if one.verdict == "new"}


@pytest.mark.parametrize(
    ("name", "content", "is_kept"),
    [
        ("papers/report.pdf.locked", LOCKED, True),
        ("papers/report.pdf.locked", NOISE, False),
        ("papers/report.pdf.locked", bytes(500), False),
        ("papers/report.crypt", NOISE, False),
        ("papers/locked-report.pdf", NOISE, False),
        ("8F3A.locky", LOCKED, False),
    ],
    ids=["beside", "instead", "zeros", "stem", "prefix", "size"],
)
def test_what_ransomware_leaves_is_left_to_an_audit(catalog, drive, name, content, is_kept):
    if not is_kept:
        (drive / "papers/report.pdf").unlink()
    (drive / name).write_bytes(content)
    put(drive, {"new.txt": "new"})
    expected = {"total": 4 + is_kept, "exists": 2 + is_kept, "insert": 1, "conflict": 1}
    assert catalog.load(drive, options=JobOptions(dry_run=True)).counts == expected
    assert catalog.load(drive).counts == expected
    assert catalog.load(drive / name).counts == {"total": 1, "conflict": 1}
    assert new_findings(catalog) == {Path(name).name: "suspect"}

    catalog.audit(accept="suspect")
    assert "conflict" not in catalog.load(drive).counts


def test_new_compressed_and_encrypted_files_are_taken(location, drive):
    with Catalog(location, create=True) as catalog:
        catalog.load(drive)
        (drive / "papers/notes.txt").unlink()
        (drive / "papers/notes.txt.gz").write_bytes(gzip.compress(NOISE))
        (drive / "papers/report.pdf.sig").write_bytes(NOISE[:1500])
        (drive / "papers/notes.txt.lzma").write_bytes(lzma.compress(NOISE, lzma.FORMAT_ALONE))
        (drive / "papers/vault").write_bytes(LOCKED)
        assert catalog.load(drive).counts == {"total": 6, "exists": 2, "insert": 4}
        assert new_findings(catalog) == {}


def test_a_file_that_has_only_moved_makes_no_other_suspect(catalog, drive):
    (drive / "papers").rename(drive / "works")
    (drive / "vault").write_bytes(LOCKED)
    assert set(new_findings(catalog).values()) == {"new"}
    job = catalog.load(drive)
    assert "conflict" not in job.counts
    assert any(one.startswith("2 files may have moved") for one in job.notes)


def move_and_rot(old, new, *, nanoseconds=None):
    time = nanoseconds or old.stat().st_mtime_ns
    new.parent.mkdir(exist_ok=True)
    old.rename(new)
    new.write_bytes(new.read_bytes().replace(b"report", b"rePort", 1))
    os.utime(new, ns=(time, time))


EXACT, WHOLE, HOUR = 1_600_000_000_123_456_000, 1_600_000_000 * 10**9, 3600 * 10**9


@pytest.mark.parametrize(
    ("name", "known", "found", "is_corrupt"),
    [
        ("works/report.pdf", EXACT, EXACT, True),
        ("works/renamed.pdf", EXACT, EXACT, True),
        ("works/report.pdf", EXACT, WHOLE + HOUR, True),
        ("works/report.pdf", WHOLE, WHOLE, True),
        ("works/renamed.pdf", WHOLE, WHOLE, False),
        ("works/report.pdf", EXACT, EXACT + HOUR // 7, False),
    ],
    ids=["moved", "renamed", "zone", "seconds", "only seconds agree", "edited"],
)
def test_a_file_that_has_moved_and_rotted_is_left_to_an_audit(
    location, drive, name, known, found, is_corrupt
):
    os.utime(drive / "papers/report.pdf", ns=(known, known))
    with Catalog(location, create=True) as catalog:
        catalog.load(drive)
        move_and_rot(drive / "papers/report.pdf", drive / name, nanoseconds=found)
        put(drive, {"new.txt": "new"})
        findings = []
        catalog.audit(found=findings.append, options=JobOptions(dry_run=True))
        assert ("corrupt" in {one.cause for one in findings}) == is_corrupt
        counts = catalog.load(drive).counts
        assert (counts.get("conflict", 0), counts["insert"]) == (is_corrupt, 2 - is_corrupt)


def test_known_rot_is_known_under_any_name_and_time(catalog, drive):
    move_and_rot(drive / "papers/report.pdf", drive / "papers/report.pdf")
    catalog.audit()
    (drive / "papers/report.pdf").rename(drive / "renamed")
    os.utime(drive / "renamed", ns=(WHOLE, WHOLE))
    assert catalog.load(drive).counts["conflict"] == 1
    findings = []
    catalog.audit(found=findings.append)
    assert sorted(one.kind for one in findings) == ["corrupt", "moved"]


def test_rot_that_an_audit_has_found_is_not_loaded_from_a_part_of_the_folder(catalog, drive):
    move_and_rot(drive / "papers/report.pdf", drive / "works/report.pdf")
    catalog.audit()
    for part in "works", "works/report.pdf":
        assert catalog.load(drive / part).counts == {"total": 1, "conflict": 1}


def test_other_bytes_with_the_status_of_a_file_that_has_moved_intact_are_new(catalog, drive):
    shutil.copy2(drive / "papers/report.pdf", drive / "report.pdf")
    move_and_rot(drive / "papers/report.pdf", drive / "works/report.pdf")
    assert "conflict" not in catalog.load(drive).counts


def test_a_copy_of_a_cataloged_file_is_never_suspect(catalog, drive):
    (drive / "vault").write_bytes(LOCKED)
    catalog.load(drive)
    (drive / "papers/report.pdf.bak").write_bytes(LOCKED)
    assert catalog.load(drive).counts["update"] == 1


def test_what_a_sync_has_brought_into_a_bucket_is_named_and_left(filemend, bucket):  # noqa: F811
    bucket.put("report.pdf", REPORT, "application/pdf")
    bucket.put("kept.pdf")
    filemend("load", bucket.url)
    bucket.call("delete_object", "report.pdf")
    bucket.put("report.pdf.locked", LOCKED)
    bucket.put("report.docx", gzip.compress(NOISE))
    bucket.put("kept.key", NOISE)
    said = filemend("load", bucket.url, status=3).stderr
    assert f"{bucket.url}/report.pdf.locked is suspect: it is garbled, and " in said
    assert filemend.json("show", 2)["counts"] == {
        "total": 4,
        "exists": 1,
        "insert": 2,
        "conflict": 1,
    }
