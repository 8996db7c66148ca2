"""`push` to a bucket, and its undo."""

import os
import re
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from hashlib import md5

import pytest

from filemend import Catalog, FilemendError
from filemend._sources.storage import s3_client
from filemend._tasks.push import s3_content_types, s3_copies
from tests.support.buckets import PART, PDF, Bucket, pdf
from tests.support.minio import environment_for, key_without
from tests.support.s3_relay import S3Relay
from tests.support.server import Server
from tests.support.site_visitor import Visitor

PNG = "image/png"
KEPT = {
    "Metadata": {"owner": "library", "md5chksum": "x=="},
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b.pdf"',
    "ContentLanguage": "cy",
    "Expires": datetime(2040, 1, 2, tzinfo=UTC),
    "StorageClass": "REDUCED_REDUNDANCY",
}


def corrected(filemend, bucket):
    filemend("load", bucket.url)
    filemend("backfill", bucket.url)


def test_a_push_changes_only_the_type_and_an_undo_puts_it_back(filemend, bucket):
    bucket.put("rich é+", Tagging="a=1&b=2", ChecksumAlgorithm="SHA256", **KEPT)
    bucket.put("kms", ServerSideEncryption="aws:kms", SSEKMSKeyId="test")
    bucket.put("right", type=f"{PDF}; version=1.4")
    bucket.put_in_parts("parts", pdf("parts", PART + 9))
    before = bucket.types()
    corrected(filemend, bucket)
    time.sleep(1.1)

    counts = {"total": 4, "written": 3, "skip-existing-complete": 1}
    assert filemend.json("push", bucket.url, "--dry-run")["counts"] == counts
    assert bucket.types() == before
    assert filemend.json("push", bucket.url)["counts"] == counts
    assert bucket.types() == dict.fromkeys(before, PDF) | {"right": before["right"]}
    assert filemend.json("audit", "--quick")["counts"] == {"total": 4, "unchanged": 4}

    assert filemend.json("undo", 3)["counts"] == {"total": 3, "written": 3}
    assert bucket.types() == before
    assert KEPT.items() <= bucket.call("head_object", "rich é+").items()
    assert len(bucket.call("get_object_tagging", "rich é+")["TagSet"]) == 2
    assert bucket.call("head_object", "kms")["ServerSideEncryption"] == "aws:kms"
    assert filemend.json("audit")["counts"] == {"total": 4, "intact": 4}
    assert "undone already" in filemend("undo", 3, status=1).stderr

    filemend("undo", 4)
    assert bucket.types()["parts"] == PDF
    assert filemend.json("show", 3)["state"] == "done"


def test_a_versioned_bucket_is_told_its_cost_and_a_limit_counts_writes(location, bucket, filemend):
    filemend.env["FILEMEND_CATALOG"] = location
    bucket.keep_versions()
    size = sum(len(bucket.put(key)) for key in "abc")
    corrected(filemend, bucket)
    assert f"({size} bytes) more, as" in filemend("push", bucket.url, "--dry-run").stdout
    filemend("push", bucket.url, "--where", "name=b")
    filemend("push", bucket.url, "--limit", 1)
    assert bucket.types() == {"a": PDF, "b": PDF, "c": PNG}
    filemend("undo", "3..4")
    assert bucket.types() == dict.fromkeys("abc", PNG)


def test_only_a_type_from_the_bytes_or_an_editor_is_pushed(filemend, bucket):
    for key, claim in ("a", PNG), ("b", "image/gif"):
        bucket.put(key, pdf("twins"), claim)
    bucket.put("c")
    filemend("load", bucket.url)
    filemend("set", "mimetype=text/plain", "--where", "name=c")
    counts = filemend.json("push", bucket.url)["counts"]
    assert counts == {"total": 3, "written": 1, "skip-existing-complete": 2}
    assert bucket.types() == {"a": PNG, "b": "image/gif", "c": "text/plain"}


def test_a_claim_that_replaced_a_generic_type_is_not_pushed(filemend, bucket):
    body = bucket.put("a", type="application/octet-stream")
    filemend("load", bucket.url)
    (filemend.folder / "a.csv").write_text(f"md5,mimetype\n{md5(body).hexdigest()},{PNG}\n")
    assert filemend.json("import", "a.csv")["edits"] == 1
    assert filemend.json("push", bucket.url)["counts"] == {"total": 1, "skip-claimed-type": 1}


def test_a_twin_gets_the_type_of_its_bytes_only_if_they_refute_its_own(filemend, bucket):
    for key, claim in ("a", PDF), ("b", PNG):
        bucket.put(key, pdf("twins"), claim)
    for key, claim in ("c", "text/x-unheard-of"), ("d", PNG):
        bucket.put(key, b"some words", claim)
    corrected(filemend, bucket)
    filemend("push", bucket.url)
    assert bucket.types() == {"a": PDF, "b": PDF, "c": "text/x-unheard-of", "d": "text/plain"}


def test_a_text_keeps_its_charset_and_each_write_is_named(filemend, bucket):
    old, new = (f"{name}; charset=windows-1251" for name in ("text/plain", "text/html"))
    bucket.put("page", "<!DOCTYPE html><html><body>Привет</body></html>".encode("cp1251"), old)
    bucket.put("paper", type=old)
    corrected(filemend, bucket)
    lines = [f"{bucket.url}/page: {old} -> {new}", f"{bucket.url}/paper: {old} -> {PDF}"]
    foretold = filemend("push", bucket.url, "--allow-scriptable", "--dry-run").stderr
    assert all(line in foretold for line in lines)
    filemend("push", bucket.url, "--allow-scriptable")
    assert bucket.types() == {"page": new, "paper": PDF}
    assert sorted(filemend.json("show", 3)["writes"]) == lines


def test_a_type_that_browsers_run_is_given_only_on_request_but_is_always_put_back(filemend, bucket):
    bucket.put("page", b"<!DOCTYPE html><html><body><script>go()</script></body></html>")
    bucket.put("edited", b"go()", "text/plain")
    bucket.put("listed", b"words", "application/pdf; charset=a,text/html")
    bucket.put("paper", type="text/html")
    before = bucket.types()
    corrected(filemend, bucket)
    filemend("set", "mimetype=text/javascript", "--where", "name=edited")
    assert filemend("push", bucket.url, status=3).stderr.count("--allow-scriptable") == 3
    assert bucket.types() == before | {"paper": PDF}
    filemend("undo", 4)
    assert bucket.types() == before
    filemend("push", f"{bucket.url}/page", "--allow-scriptable")
    assert bucket.types() == before | {"page": "text/html"}


def test_conditions_on_locations_select_objects_and_not_all_with_their_bytes(filemend, bucket):
    for key in "abc":
        bucket.put(key, pdf("twins"))
    corrected(filemend, bucket)
    counts = filemend.json("push", bucket.url, "--where", "name=a")["counts"]
    assert counts == {"total": 1, "written": 1}
    filemend("push", bucket.url, "--where", "name!=b")
    assert bucket.types() == {"a": PDF, "b": PNG, "c": PDF}


def test_an_editors_type_is_not_forced_on_twins_whose_own_types_fit(filemend, bucket):
    types = {"a.css": "text/plain", "b.md": "text/markdown", "c/d.txt": "text/plain", "e": PNG}
    for key, claim in types.items():
        bucket.put(key, b"/* nothing yet */\n", claim)
    for key in "f", "g":
        bucket.put(key, b"alike", "text/plain")
    corrected(filemend, bucket)
    filemend("set", "mimetype=text/css", "--all")
    assert "kept from 3 objects" in filemend("push", bucket.url).stdout
    filemend("push", f"{bucket.url}/c")
    types |= dict.fromkeys("efg", "text/css")
    assert bucket.types() == types
    filemend("push", bucket.url, "--where", "name=a.css")
    assert bucket.types() == types | {"a.css": "text/css"}


@pytest.mark.parametrize(
    "right",
    [
        *("GetObjectRetention", "GetObjectLegalHold", "GetBucketObjectLockConfiguration"),
        *("GetEncryptionConfiguration", "GetObjectTagging", "GetBucketPolicy"),
        *("GetObject", "PutObject"),
    ],
)
def test_a_key_that_lacks_a_right_copies_nothing_and_is_told_which(filemend, minio, right):
    filemend.env |= environment_for(minio)
    bucket = Bucket(minio, ObjectLockEnabledForBucket=True)
    until = datetime.now(UTC) + timedelta(days=1)
    bucket.put("free")
    bucket.put("held", ObjectLockLegalHoldStatus="ON")
    bucket.put("retained", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)
    filemend("load", bucket.url)
    filemend("set", f"mimetype={PDF}", "--all")
    filemend.env |= key_without(minio, f"s3:{right}")
    assert re.search(rf"needs .*s3:{right}\b", filemend("push", bucket.url, status=3).stderr)
    assert bucket.versions() == 3


def test_a_bucket_without_locks_needs_no_right_to_read_those_of_objects(filemend, bucket):
    bucket.put("a")
    corrected(filemend, bucket)
    filemend.env |= key_without(bucket.endpoint, "s3:GetObjectRetention", "s3:GetObjectLegalHold")
    filemend("push", bucket.url)
    assert bucket.types() == {"a": PDF}


def test_an_undo_leaves_an_object_whose_hold_its_key_cannot_read(filemend, minio):
    filemend.env |= environment_for(minio)
    bucket = Bucket(minio, ObjectLockEnabledForBucket=True)
    bucket.put("a")
    corrected(filemend, bucket)
    filemend("push", bucket.url)
    bucket.call("put_object_legal_hold", "a", LegalHold={"Status": "ON"})
    filemend.env |= key_without(minio, "s3:GetObjectLegalHold")
    assert "s3:GetObjectLegalHold" in filemend("undo", 3, status=3).stderr
    assert (bucket.types(), bucket.versions()) == ({"a": PDF}, 2)


def test_a_server_without_tags_grants_or_locks_has_none_to_lose(filemend, bucket):
    def answer(request):
        is_lacking = request.path.endswith(("?tagging", "?acl", "?object-lock", "?encryption"))
        return is_lacking and (501, "NotImplemented")

    bucket.put("a")
    corrected(filemend, bucket)
    with S3Relay(bucket.endpoint, answer) as relay:
        filemend.env |= environment_for(relay.url)
        filemend("push", bucket.url)
    assert bucket.types() == {"a": PDF}


def test_an_encryption_context_is_kept(filemend, bucket):
    def context():
        headers = bucket.call("head_object", "a")["ResponseMetadata"]["HTTPHeaders"]
        return headers["x-amz-server-side-encryption-context"]

    given = b64encode(b'{"fund":"maps"}').decode()
    bucket.put(
        "a", ServerSideEncryption="aws:kms", SSEKMSKeyId="test", SSEKMSEncryptionContext=given
    )
    corrected(filemend, bucket)
    filemend("push", bucket.url)
    assert (bucket.types(), context()) == ({"a": PDF}, given)


def test_a_checksum_that_the_server_does_not_keep_is_reported(filemend, bucket):
    bucket.keep_versions()
    bucket.put("a", ChecksumAlgorithm="SHA256")
    corrected(filemend, bucket)
    notes = " ".join(filemend.json("push", bucket.url)["notes"])
    is_kept = "ChecksumSHA256" in bucket.call("head_object", "a", ChecksumMode="ENABLED")
    assert ("did not keep the object's stored checksum in 1 write" in notes) != is_kept


def test_no_copy_is_made_that_would_be_locked_or_of_what_is_locked(filemend, minio):
    filemend.env |= environment_for(minio)
    bucket = Bucket(minio, ObjectLockEnabledForBucket=True)
    bucket.put("free")
    bucket.put("held", ObjectLockLegalHoldStatus="ON")
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    bucket.client.put_object_lock_configuration(
        Bucket=bucket.name, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    corrected(filemend, bucket)
    said = filemend("push", bucket.url, status=3).stderr
    assert "free: refused: the bucket would put a copy under an Object Lock" in said
    assert "held: refused: it is under an Object Lock" in said
    assert bucket.versions() == 2


def test_no_copy_is_made_that_the_bucket_would_encrypt(filemend, bucket):
    bucket.put("plain")
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.client.put_bucket_encryption(
        Bucket=bucket.name, ServerSideEncryptionConfiguration={"Rules": [rule]}
    )
    corrected(filemend, bucket)
    assert "would encrypt a copy" in filemend("push", bucket.url, status=3).stderr
    assert bucket.types() == {"plain": PNG}


def test_what_has_changed_is_refused_and_an_undo_keeps_later_work(filemend, bucket):
    for key in "replaced", "retyped later", "replaced later":
        bucket.put(key)
    bucket.put_in_parts("parts", pdf("one"))
    corrected(filemend, bucket)
    time.sleep(1.1)
    bucket.put("replaced", pdf("REPLACED"))
    bucket.put_in_parts("parts", pdf("two"))
    counts = filemend.json("push", bucket.url, status=3)["counts"]
    assert counts == {"total": 4, "written": 2, "refused": 2}

    bucket.put("retyped later", type="text/x-mine")
    bucket.put("replaced later", pdf("REPLACED LATER"), PDF)
    before = bucket.types()
    assert filemend.json("undo", 3, status=3)["counts"] == {"total": 2, "kept": 2}
    assert bucket.types() == before


def test_grants_are_kept_and_an_archived_object_is_skipped(filemend, mocked):
    mocked.put("public", ACL="public-read", WebsiteRedirectLocation="/a")
    mocked.put("cold", StorageClass="GLACIER")
    grants = mocked.call("get_object_acl", "public")["Grants"]
    filemend("load", mocked.url)
    filemend("set", f"mimetype={PDF}", "--all")
    counts = filemend.json("push", mocked.url)["counts"]
    assert counts == {"total": 2, "written": 1, "skip-archived": 1}
    assert len(mocked.call("get_object_acl", "public")["Grants"]) == len(grants) == 2


@pytest.fixture
def catalog(filemend, bucket, monkeypatch):
    """In this process, so that a test can come between a push and its server."""
    for key in "ab":
        bucket.put(key, Metadata={"owner": "library"})
    corrected(filemend, bucket)
    for name, value in filemend.env.items():
        monkeypatch.setenv(name, value)
    s3_client.client.cache_clear()
    monkeypatch.setenv("FILEMEND_CATALOG", str(filemend.folder / "catalog.db"))
    with Catalog(filemend.folder / "catalog.db") as catalog:
        yield catalog


def before_each_copy(monkeypatch, act):
    def call(operation, real=s3_content_types.call, **request):
        return real(operation, **(act(request) if operation == "copy_object" else request))

    monkeypatch.setattr(s3_content_types, "call", call)


def test_an_object_that_is_replaced_at_the_last_moment_is_left(catalog, bucket, monkeypatch):
    before_each_copy(monkeypatch, lambda request: bucket.put(request["Key"], b"new") and request)
    assert catalog.push(bucket.url).counts == {"total": 2, "refused": 2}
    assert bucket.types() == {"a": PNG, "b": PNG}


def test_an_object_that_one_copy_cannot_take_is_refused(catalog, bucket, monkeypatch):
    monkeypatch.setattr(s3_copies, "LARGEST_COPY", len(pdf("a")) - 1)
    assert catalog.push(bucket.url).counts == {"total": 2, "refused": 2}


def test_a_server_that_only_reports_success_stops_the_job(catalog, bucket, monkeypatch):
    before_each_copy(monkeypatch, lambda request: request | {"ContentType": PNG, "Metadata": {}})
    with pytest.raises(FilemendError, match=r"its type is image/png.*'owner': 'library'"):
        catalog.push(bucket.url)
    assert bucket.call("head_object", "b")["Metadata"] == {"owner": "library"}


def test_the_site_shows_the_command_and_neither_undoes_nor_resumes(catalog, bucket):
    catalog.push(bucket.url)
    catalog.add_editor("curator", admin=True)
    with Server(os.environ["FILEMEND_CATALOG"]) as server:
        admin = Visitor(server).sign_in(catalog.issue_token("curator"))
        page = admin.get("/job/3")
        assert "filemend undo 3" in page.text()
        assert "/job/3/undo" not in page.links()
        for action, reason in ("undo", "filemend undo 3"), ("resume", "nothing to resume"):
            refusal = admin.post(f"/job/3/{action}", {"csrf": admin.csrf}, status=409)
            assert reason in refusal.text()
    assert bucket.types() == {"a": PDF, "b": PDF}
