"""Bags and OCFL objects, from their load to their audit."""

import os
import shutil

import bagit
import pytest

from tests.support.folders import put
from tests.support.packages import PAYLOAD, digest, make_bag, make_object

FIRST = PAYLOAD["a.txt"]
MD5, SHA512 = digest("md5", FIRST), digest("sha512", FIRST)


@pytest.fixture
def here(sqlite_drive):
    return sqlite_drive


def loaded(drive, **options):
    """The findings of the first audit, which a second must repeat."""
    drive.catalog.load(drive.path, **options)
    findings = drive.findings()
    assert drive.findings(None) == findings
    assert drive.audit.passed == (not findings)
    return findings


def test_a_bag_is_loaded_as_declared_and_its_earlier_damage_is_found(drive):
    make_bag(drive.path, algorithms=["md5", "sha512"])
    drive.edit("data/a.txt", "spoiled before the load")
    assert drive.catalog.load(drive.path).counts == {"total": 8, "insert": 8}
    file = drive.catalog.get(MD5)
    assert (file.sha512, file.sha1, file.size) == (SHA512, None, None)
    assert drive.findings(accept=["edited"]) == [("changed", "data/a.txt")]
    assert (drive.found[0].cause, drive.audit.accepted) == ("corrupt", 0)


@pytest.mark.parametrize("make", [make_bag, make_object])
def test_backfill_completes_sound_payload_and_names_the_damaged(here, make):
    make(here.path, PAYLOAD | {"c.warc": "WARC/1.0\r\n"})
    next(here.path.rglob("b.txt")).write_text("spoiled")
    here.catalog.load(here.path)
    counts = here.catalog.backfill(here.path).counts
    assert (counts["update"], counts["conflict"]) == (2, 1)
    file = here.catalog.get(digest("sha1", FIRST))
    assert (file.md5, file.size, file.mimetype) == (MD5, len(FIRST), "text/plain")
    assert len(here.catalog.locations(file.ident)) == 1
    assert [verdict for verdict, _ in here.findings()] == ["changed"]


@pytest.mark.parametrize(
    "options",
    [
        {"algorithms": ["sha512"]},
        {"algorithms": ["sha224"]},
        {"algorithms": ["sha1", "sha384"], "version": "0.93"},
        {"payload": {}},
        {"payload": {"é.txt": "x"}, "encoding": "UTF-16"},
        {"payload": {"é.txt": "x"}, "encoding": "ISO-8859-1"},
        {"payload": {"100%25.txt": "x", "%7E": "y", "a b ": "z", "empty": ""}},
        {"payload": {"in/bagit.txt": "no bag", "in/data/x": "x"}},
        {"payload": {"%\n": FIRST}, "tags": {"manifest-md5.txt": f"{MD5} data/%25%0a"}},
        {"payload": {"a": FIRST}, "tags": {"manifest-md5.txt": f"{MD5.upper()} *./data/a \r"}},
        {"payload": {"e\u0301": FIRST}, "tags": {"manifest-md5.txt": f"\ufeff{MD5}\tdata/é\r\n"}},
        {"algorithms": ["md5", "sha1"], "version": "0.97", "tags": {"manifest-sha1.txt": ""}},
    ],
    ids=ascii,
)
def test_a_valid_bag_passes(here, options):
    make_bag(here.path, **options)
    assert loaded(here) == []


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("make", "name", "text", "verdict"),
    [
        (make_bag, "data/a.txt", "other", "changed"),
        (make_bag, "data/a.txt", None, "missing"),
        (make_bag, "data/extra", "x", "new"),
        (make_bag, "bag-info.txt", "Note: changed\n", "changed"),
        (make_bag, "bag-info.txt", None, "missing"),
        (make_bag, "bagit.txt", None, "missing"),
        (make_object, "v1/content/a.txt", "other", "changed"),
        (make_object, "v1/content/a.txt", None, "missing"),
        (make_object, "v1/content/extra", "x", "new"),
        (make_object, "v2/content/extra", "x", "new"),
        (make_object, "stray", "x", "new"),
        (make_object, "0=ocfl_object_1.1", None, "missing"),
        (make_object, "inventory.json.sha512", None, "missing"),
        (make_object, "v1/inventory.json", None, "missing"),
    ],
)
def test_each_kind_of_damage_is_one_finding(here, make, name, text, verdict, when):
    make(here.path / "one")
    if when == "after":
        assert loaded(here) == []
    if text is None:
        (here.path / "one" / name).unlink()
    else:
        here.put({f"one/{name}": text})
    assert (loaded(here) if when == "before" else here.findings()) == [(verdict, f"one/{name}")]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("bag-info.txt", "payload-oxum : 30.2\n", "Payload-Oxum 31.2 on disk, but 30.2"),
        (
            "bagit.txt",
            "BagIt-Version : 1.0\nTag-File-Character-Encoding : UTF-8\n",
            "just the lines",
        ),
        ("bagit.txt", "BagIt-Version: 1.0\nTag-File-Character-Encoding: hex\n", "is unknown"),
        ("manifest-sha1.txt", f"{digest('sha1', FIRST)} data/a.txt\n", "omits data/sub/b.txt"),
        ("fetch.txt", "http://127.0.0.1/x - data/unlisted\n", "line 1"),
    ],
)
def test_a_faulty_tag_file_is_a_finding_that_cannot_be_accepted(here, name, text, reason):
    make_bag(here.path, tags={name: text})
    assert [path for _, path in loaded(here)] == [name]
    assert reason in here.found[0].reason
    here.findings(accept=["corrupt", "new", "missing"])
    assert here.audit.accepted == 0


def test_a_declared_digest_that_the_catalog_lacks_is_checked_too(here):
    wrong = f"{digest('sha384', 'other')} data/a\n"
    make_bag(here.path, {"a": FIRST}, ["md5", "sha384"], tags={"manifest-sha384.txt": wrong})
    assert loaded(here) == [("changed", "data/a")]


def test_accepting_does_not_make_a_bag_valid(here):
    make_bag(here.path)
    here.catalog.load(here.path)
    here.put({"data/extra": "x"})
    (here.path / "data/a.txt").unlink()
    findings = here.findings(accept=["new", "missing"])
    assert here.audit.accepted == 0
    assert here.findings() == findings == [("missing", "data/a.txt"), ("new", "data/extra")]


def test_bytes_that_a_manifest_contradicts_are_not_accepted_and_stay_due(here):
    make_bag(here.path)
    here.catalog.load(here.path)
    here.rot("data/a.txt")
    here.sample.filemend("audit", "--accept", "corrupt", status=3)
    assert here.findings(older_than="30d") == [("changed", "data/a.txt")]


def test_a_wrong_digest_that_the_catalog_does_not_keep_fails_the_location(drive):
    make_bag(drive.path, algorithms=["md5", "sha384"])
    for tags in drive.path.glob("tagmanifest-*"):
        tags.unlink()
    manifest = drive.path / "manifest-sha384.txt"
    manifest.write_text(manifest.read_text().replace(digest("sha384", FIRST), "0" * 96))
    drive.catalog.load(drive.path)
    assert drive.findings() == drive.findings(older_than="30d") == [("changed", "data/a.txt")]
    assert [one.result for one in drive.catalog.checks(MD5)] == ["corrupt", "corrupt"]


@pytest.mark.parametrize(("first", "again"), [("", ""), ("bag", "bag"), ("", "bag"), ("bag", "")])
def test_a_bag_that_has_lost_its_tag_files_stays_one_when_it_is_loaded_again(here, first, again):
    make_bag(here.path / "bag")
    here.catalog.load(here.path / first)
    for tags in (here.path / "bag").glob("*.txt"):
        tags.unlink()
    here.catalog.load(here.path / again)
    assert ("missing", "bag/bagit.txt") in here.findings(None)
    here.catalog.load(here.path / "bag", as_folder=True)
    here.catalog.load(here.path)
    here.findings(None, accept=["missing"])
    assert here.findings(None) == []


def test_bags_that_share_bytes_under_other_digests_load_again_and_repair_each_other(drive):
    for algorithm in "md5", "sha256":
        make_bag(drive.path / algorithm, algorithms=[algorithm])
    drive.catalog.load(drive.path)
    drive.catalog.backfill(drive.path)
    assert drive.catalog.load(drive.path).counts == {"total": 12, "exists": 12}
    drive.rot("md5/data/a.txt")
    assert drive.findings() == [("changed", "md5/data/a.txt")]
    assert [one.outcome for one in drive.catalog.repair()] == ["restored"]
    assert drive.findings() == []


def test_a_file_is_edited_only_once_its_manifest_says_so(here):
    make_bag(here.path)
    assert loaded(here) == []
    shutil.rmtree(here.path / "data")
    make_bag(here.path, PAYLOAD | {"a.txt": "revised"})
    here.edit("data/a.txt", "revised")
    assert ("changed", "data/a.txt") in here.findings(accept=["edited"])
    assert here.findings() == []


def test_what_is_to_be_fetched_may_be_absent_but_not_wrong(here):
    make_bag(here.path, tags={"fetch.txt": "http://127.0.0.1:9/a 15 data/a.txt\n"})
    (here.path / "data/a.txt").unlink()
    assert loaded(here) == []
    assert "Skipped 1 location: it is absent, and fetch.txt lists it." in here.audit.notes
    here.put({"data/a.txt": "other"})
    assert here.findings() == [("changed", "data/a.txt")]


@pytest.mark.parametrize(
    "path", ["../out", "data/../../out", "{out}", "~/out", "data/link", "v1/.."]
)
@pytest.mark.parametrize("kind", ["bag", "object"])
def test_no_path_leads_outside(here, kind, path):
    here.put({"out": FIRST, "one/keep": ""})
    path, one = path.format(out=here.path / "out"), here.path / "one"
    if kind == "bag":
        make_bag(one, {}, tags={"manifest-md5.txt": f"{MD5} {path}\n"})
    else:
        make_object(one, {"a": FIRST}, manifest={SHA512: [path]})
    (one / "data").mkdir(exist_ok=True)
    (one / "data/link").symlink_to(here.path / "out")
    here.catalog.load(one)
    here.findings(one)
    assert here.audit.findings
    own = (path for path in one.rglob("*") if path.is_file() and not path.is_symlink())
    assert here.audit.bytes == sum(path.stat().st_size for path in own)


@pytest.mark.parametrize(("payload", "total"), [({}, "00.0"), ({"a": "a" * 10}, "010.01")])
def test_a_total_may_have_leading_zeros(here, payload, total):
    make_bag(here.path, payload, tags={"bag-info.txt": f"Payload-Oxum: {total}\n"})
    assert loaded(here) == []


def test_payload_that_becomes_a_link_to_elsewhere_is_not_read(here):
    bag = make_bag(here.path / "bag")
    here.catalog.load(bag)
    (bag / "data/a.txt").rename(here.path / "out")
    (bag / "data/a.txt").symlink_to(here.path / "out")
    assert ("unreadable", "bag/data/a.txt") in here.findings(bag)
    assert here.audit.counts["intact"] == 5


def test_a_folder_may_hold_bags_among_other_files(here):
    make_bag(here.path / "2019" / os.fsdecode(b"caf\xe9"))
    make_bag(here.path / "two", {"c": "third", "d.tmp": "fourth"})
    here.put({"notes.txt": "loose"})
    assert loaded(here, exclude=["*.tmp"]) == []
    assert here.audit.counts == {"total": 12, "intact": 12}
    here.put({"two/bag-info.txt": "Note: changed\n"})
    assert here.findings(here.path / "two") == [("changed", "two/bag-info.txt")]
    assert here.findings(here.path / "2019") == []


def test_a_copy_of_a_bag_is_checked_as_one(here):
    here.catalog.load(make_bag(here.path / "bag"))
    copy = shutil.copytree(here.path / "bag", here.path / "copy")
    (copy / "bagit.txt").unlink()
    roots = {str(here.path / "bag"): str(copy)}
    assert here.findings(copy, roots=roots) == [("missing", "copy/bagit.txt")]


def test_a_bag_can_be_taken_as_a_plain_folder(filemend, tmp_path):
    put(make_bag(tmp_path / "bag"), {"data/a.txt": "spoiled"})
    assert filemend.json("load", "bag", "--as-folder")["counts"]["insert"] == 6
    assert filemend.json("audit")["counts"]["intact"] == 6


def test_an_objects_locations_have_its_id_and_their_logical_paths(here):
    make_object(here.path, {"old": "gone", "a": FIRST}, {"renamed": FIRST, "twin": FIRST})
    assert loaded(here) == []
    ids = [
        one.id for key in (SHA512, digest("sha512", "gone")) for one in here.catalog.locations(key)
    ]
    assert sorted(ids) == ["ark:/1/x/old", "ark:/1/x/renamed", "ark:/1/x/twin"]


@pytest.mark.parametrize("algorithm", ["md5", "blake2b-512"])
def test_an_objects_fixity_is_checked(here, algorithm):
    wrong = digest(algorithm.removesuffix("-512"), "other")
    make_object(here.path, fixity={algorithm: {wrong: ["v1/content/a.txt"]}, "crc7": {}})
    assert loaded(here) == [("changed", "v1/content/a.txt")]
    assert "Digests in crc7 were not checked." in here.audit.notes


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"head": "v7"}, "misnamed"),
        ({"digestAlgorithm": "md5"}, "no inventory"),
        ({"manifest": {}}, "a file that its manifest lacks"),
        ({"contentDirectory": "other"}, "not in a content folder"),
        ({"versions": {"v1": {"state": {SHA512: ["../a"]}}}}, "may lead outside"),
    ],
)
def test_a_faulty_inventory_is_a_finding(here, overrides, reason):
    make_object(here.path, **overrides)
    assert ("unreadable", "inventory.json") in loaded(here)
    assert any(reason in str(one.reason) for one in here.found)


def test_a_malformed_sidecar_is_a_finding(here):
    put(make_object(here.path), {"inventory.json.sha512": "words"})
    assert loaded(here) == [("unreadable", "inventory.json.sha512")]


def test_a_wrong_sidecar_is_a_finding(here):
    make_object(here.path)
    here.put({"inventory.json.sha512": f"{SHA512}\tinventory.json"})
    assert loaded(here) == [("changed", "inventory.json")]


def test_the_content_of_a_mutable_head_is_taken(here, tmp_path):
    head, name = "extensions/0005-mutable-head/head", "content/r1/b"
    manifest = {SHA512: ["v1/content/a"], digest("sha512", "b"): [f"{head}/{name}"]}
    newer = make_object(tmp_path / "newer", {"a": FIRST}, {"b": "b"}, manifest=manifest)
    make_object(here.path, {"a": FIRST})
    shutil.copytree(newer / "v2", here.path / head, ignore=shutil.ignore_patterns("content"))
    here.put({f"{head}/{name}": "spoiled"})
    assert loaded(here) == [("changed", f"{head}/{name}")]


def test_a_storage_root_is_walked_without_its_layout(here):
    here.put({"0=ocfl_1.1": "ocfl_1.1\n", "ocfl_layout.json": "{}", "extensions/x/config.json": ""})
    make_object(here.path / "ab/cd/one", spec="1.0")
    make_object(here.path / "ab/ef/two", {"c": "third"}, id="two")
    make_object(here.path / "extensions/x/staged", {"d": "fourth"})
    assert loaded(here) == []
    assert here.audit.counts == {"total": 22, "intact": 22}
    here.put({"ab/stray": "x"})
    assert here.findings() == [("new", "ab/stray")]


def test_a_repaired_bag_is_valid_and_an_object_is_left_alone(here):
    bag, stored = make_bag(here.path / "bag"), here.path / "object"
    make_object(stored)
    put(here.path, {"spare": FIRST})
    here.catalog.load(here.path)
    here.rot("bag/data/a.txt")
    here.rot("object/v1/content/a.txt")
    here.findings()
    restored, refused = sorted(here.catalog.repair(), key=lambda one: one.location.path)
    assert (restored.outcome, refused.outcome) == ("restored", "refused")
    assert restored.set_aside == str(bag / ".a.txt.1.filemend-damaged")
    assert here.findings() == [("changed", "object/v1/content/a.txt")]
    bagit.Bag(str(bag)).validate()


def test_payload_that_was_written_to_is_corrupt_and_is_repaired(here):
    bag = make_bag(here.path / "bag")
    put(here.path, {"spare": FIRST})
    here.catalog.load(here.path)
    here.edit("bag/data/a.txt", "written over")
    here.findings()
    assert [one.outcome for one in here.catalog.repair()] == ["restored"]
    bagit.Bag(str(bag)).validate()


@pytest.mark.parametrize("make", [make_bag, make_object])
def test_a_package_among_others_stays_one_when_all_its_own_files_are_lost(here, make):
    for name in "one", "two":
        make(here.path / name)
    here.catalog.load(here.path)
    for path in list((here.path / "two").rglob("*")):
        if path.is_file() and not {"data", "content"} & set(path.relative_to(here.path).parts):
            path.unlink()
    findings = here.findings()
    assert findings
    assert all(path.startswith("two") for _, path in findings)


def test_rolling_audits_check_a_bags_tag_files_once_in_each_round(here):
    make_bag(here.path)
    here.catalog.load(here.path)
    here.put({"bagit.txt": "spoiled"})
    # The check of the package is that of the spoiled file too. Each other location takes a run.
    others = here.catalog.report().locations - 1
    found = [bool(here.findings(budget=1)) for _ in range(2 * others)]
    assert found == 2 * [True, *[False] * (others - 1)]


@pytest.mark.parametrize("how", ["later", "together", "accepted"])
def test_a_plain_copy_is_known_for_one_of_a_file_with_only_a_sha512(drive, how):
    make_bag(drive.path / "bag", algorithms=["sha512"])
    copy = shutil.copytree(drive.path / "bag/data", drive.path / "copy")
    drive.catalog.load(*[copy] * (how == "together"), drive.path / "bag")
    if how == "later":
        drive.catalog.load(copy)
    elif how == "accepted":
        drive.catalog.audit(copy, accept=["new"])
    report = drive.catalog.report()
    assert (report.files, report.locations) == (len(PAYLOAD) + 4, 2 * len(PAYLOAD) + 4)
