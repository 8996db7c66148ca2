"""`load`, `backfill` and `audit` of a bucket."""

import json
import time
from base64 import b64encode
from hashlib import md5, sha1, sha256

import pytest

from filemend import Catalog
from filemend._sources.storage.s3_metadata import Head
from tests.support.buckets import PART, PDF, pdf
from tests.support.minio import environment_for, key_without
from tests.support.s3_relay import S3Relay

ODD_KEYS = ["a b+c%20&?#.pdf", "é/ü~.pdf", "deep/er/still"]


def files(filemend, bucket):
    with Catalog(filemend.folder / "catalog.db") as catalog:
        return {
            one.path.removeprefix(f"{bucket.url}/"): file
            for file in catalog.files()
            for one in catalog.locations(file.ident)
        }


def test_a_load_takes_only_true_checksums_and_backfill_gives_the_rest(filemend, bucket):
    bodies = {key: bucket.put(key) for key in ODD_KEYS}
    bodies["summed"] = bucket.put("summed", ChecksumAlgorithm="SHA256")
    bodies["kms"] = bucket.put("kms", ServerSideEncryption="aws:kms", SSEKMSKeyId="test")
    for key in "parts", "twin é+":
        bodies[key] = bucket.put_in_parts(key, pdf("parts", PART + 9))
    bucket.put("folder/", b"")
    assert filemend.json("load", bucket.url)["counts"] == {"total": 7, "insert": 7}

    loaded = files(filemend, bucket)
    assert {key: (one.size, one.mimetype, one.md5, one.sha256) for key, one in loaded.items()} == {
        key: (
            len(body),
            "image/png",
            md5(body).hexdigest() if key in ODD_KEYS else None,
            sha256(body).hexdigest() if key == "summed" else None,
        )
        for key, body in bodies.items()
    }
    assert filemend.json("load", f"{bucket.url}/")["counts"] == {"total": 7, "exists": 7}
    unedited = filemend.json("audit", "--dry-run", status=None)["counts"]
    assert unedited == {"total": 7, "intact": 4, "unverified": 3}

    assert filemend.json("backfill", bucket.url)["counts"] == {"total": 7, "update": 7}
    read = files(filemend, bucket)
    assert {key: (one.sha1, one.mimetype) for key, one in read.items()} == {
        key: (sha1(body).hexdigest(), PDF) for key, body in bodies.items()
    }
    assert read["parts"] == read["twin é+"]
    assert [read[key].ident for key in ODD_KEYS] == [loaded[key].ident for key in ODD_KEYS]
    assert filemend.json("audit")["counts"] == {"total": 7, "intact": 7}
    filemend("verify")


def test_a_prefix_is_a_folder_or_one_object(filemend, bucket):
    for key in "a/1", "a/2.tmp", "ab", "c":
        bucket.put(key)
    filemend("load", f"{bucket.url}/a", f"{bucket.url}/c", "--exclude", "*.tmp")
    assert files(filemend, bucket).keys() == {"a/1", "c"}
    assert "no such file" in filemend("load", f"{bucket.url}/d", status=1).stderr
    assert "no such bucket" in filemend("load", f"{bucket.url}x", status=1).stderr


@pytest.mark.parametrize("key", ["folder/", "q?versionId=abc"])
def test_an_odd_key_is_read_as_that_object(filemend, bucket, key):
    body = bucket.put(key)
    bucket.put("q")
    filemend("load", bucket.url)
    assert filemend.json("backfill", bucket.url)["counts"] == {"total": 2, "update": 2}
    assert filemend.json("get", sha1(body).hexdigest())["size"] == len(body)
    assert filemend.json("audit")["counts"] == {"total": 2, "intact": 2}


def test_keys_that_differ_only_in_what_looks_like_a_credential_are_told_apart(filemend, bucket):
    for key in "q", "q?token=1", "q?token=2":
        bucket.put(key)
    bucket.put_in_parts("q?token=3", pdf("parts"))
    filemend("load", bucket.url)
    assert filemend.json("backfill", bucket.url)["counts"] == {"total": 4, "update": 4}
    assert filemend.json("audit")["counts"] == {"total": 4, "intact": 4}
    bucket.put("q?token=2", b"other")
    assert filemend.json("audit", status=3)["counts"] == {"total": 4, "intact": 3, "changed": 1}


def test_an_object_without_a_checksum_is_changed_if_its_time_is(filemend, bucket):
    bucket.put_in_parts("parts", pdf("one"))
    filemend("load", bucket.url)
    time.sleep(1.1)
    bucket.put_in_parts("parts", pdf("two"))
    for _ in range(2):
        assert filemend.json("audit", status=3)["counts"] == {"total": 1, "changed": 1}


def test_an_audit_finds_what_changed_and_backfill_takes_no_other_bytes(filemend, bucket):
    for key in "same", "edited", "gone":
        bucket.put(key)
    bucket.put_in_parts("parts", pdf("one"))
    filemend("load", bucket.url)
    time.sleep(1.1)
    bucket.put("edited", pdf("EDITED"))
    bucket.put_in_parts("parts", pdf("two"))
    bucket.put("new")
    bucket.call("delete_object", "gone")
    assert filemend.json("backfill", bucket.url, status=3)["counts"]["conflict"] == 1
    assert files(filemend, bucket)["parts"].sha1 is None
    quick = filemend.json("audit", "--quick", status=3)["counts"]
    assert quick == {"total": 5, "changed": 2, "unchanged": 1, "missing": 1, "new": 1}
    counts = filemend.json("audit", status=3)["counts"]
    assert [counts[name] for name in ("intact", "missing", "new")] == [1, 1, 1]


def test_an_archived_object_is_named_and_skipped_and_holds_up_no_rolling_audit(filemend, mocked):
    for key in "a", "b":
        mocked.put(key, StorageClass="DEEP_ARCHIVE")
    for key in "c", "d":
        mocked.put(key)
    assert filemend.json("load", mocked.url)["counts"] == {"total": 4, "insert": 4}
    for _ in range(2):
        assert filemend.json("audit", "--budget", 1)["counts"] == {"total": 1, "intact": 1}
    with Catalog(filemend.folder / "catalog.db") as catalog:
        results = [catalog.locations(f"{mocked.url}/{key}")[0].result for key in "abcd"]
    assert results == [None, None, "intact", "intact"]
    for command in "backfill", "audit":
        assert f"{mocked.url}/a: skipped, as it is archived" in filemend(command, mocked.url).stderr
    mocked.call("restore_object", "b", RestoreRequest={"Days": 1})
    report = filemend.json("audit")
    assert (report["counts"], report["skipped"]) == ({"total": 3, "intact": 3}, {"archived": 1})


def test_every_command_lists_the_same_keys(filemend, mocked):
    keys = ["p", "p//a", "p/b//", "p/c/d"]
    for key in keys:
        mocked.put(key)
    source = f"{mocked.url}/p"
    assert len(filemend.lines("scan", source)) == len(keys)
    assert filemend.json("load", source)["counts"] == {"total": 4, "insert": 4}
    assert filemend.json("backfill", source)["counts"] == {"total": 4, "update": 4}
    mocked.put("p///new")
    assert filemend.json("audit", status=3)["counts"] == {"total": 5, "intact": 4, "new": 1}


@pytest.mark.parametrize("error", [(400, "ExpiredToken"), (403, "AccessDenied")])
def test_an_object_that_is_not_described_is_named_and_left_to_the_next_load(
    filemend, bucket, error
):
    bucket.put("a")
    body = bucket.put("b")
    with S3Relay(bucket.endpoint, lambda request: request.path.endswith("/b") and error) as relay:
        filemend.env |= environment_for(relay.url)
        assert f"{bucket.url}/b: cannot be read" in filemend("load", bucket.url, status=3).stderr
    filemend.env |= environment_for(bucket.endpoint)
    assert filemend.json("load", bucket.url)["counts"] == {"total": 2, "insert": 1, "exists": 1}
    assert files(filemend, bucket)["b"].md5 == md5(body).hexdigest()


def test_a_server_that_says_to_slow_down_is_asked_again(filemend, bucket):
    def answer(request):
        is_first = (request.command, request.path) not in asked
        asked.add((request.command, request.path))
        return is_first and (503, "SlowDown")

    asked = set()
    bucket.put("a")
    with S3Relay(bucket.endpoint, answer) as relay:
        filemend.env |= environment_for(relay.url)
        assert filemend.json("load", bucket.url)["counts"] == {"total": 1, "insert": 1}
        assert filemend.json("audit")["counts"] == {"total": 1, "intact": 1}


def test_an_object_without_a_content_length_is_read(filemend, bucket):
    body = bucket.put("a")
    bucket.put("ab")
    with S3Relay(bucket.endpoint, omitted_headers=["content-length"]) as relay:
        filemend.env |= environment_for(relay.url)
        filemend("load", bucket.url)
        assert filemend.json("audit")["counts"] == {"total": 2, "intact": 2}
    assert files(filemend, bucket)["a"].size == len(body)


@pytest.mark.parametrize(
    "variables",
    [
        {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        {"AWS_ACCESS_KEY_ID": "of-another-server", "FSSPEC_S3": '{"anon": true}'},
    ],
)
def test_a_public_bucket_needs_no_keys(filemend, bucket, variables):
    bucket.put("a")
    inherited = {name: value for name, value in filemend.env.items() if not name.startswith("AWS_")}
    filemend.env = inherited | environment_for(bucket.endpoint) | variables
    assert "had no AWS keys" in filemend("load", bucket.url, status=1).stderr
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{bucket.name}{keys}" for keys in ("", "/*")],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    filemend("load", bucket.url)
    assert filemend.json("audit")["counts"] == {"total": 1, "intact": 1}


def test_a_requester_pays_only_if_told_to_and_no_setting_is_ignored(filemend, bucket):
    def answer(request):
        return request.headers["x-amz-request-payer"] != "requester" and (403, "AccessDenied")

    bucket.put("a")
    with S3Relay(bucket.endpoint, answer) as relay:
        filemend.env |= environment_for(relay.url)
        filemend("load", bucket.url, status=1)
        filemend.env["FSSPEC_S3"] = '{"requester_pays": true}'
        filemend("load", bucket.url)
        filemend("backfill", bucket.url)
        assert filemend.json("push", bucket.url)["counts"] == {"total": 1, "written": 1}
        filemend.env["FSSPEC_S3"] = '{"profile": "other"}'
        assert "`profile`" in filemend("scan", bucket.url, status=2).stderr


def test_one_object_is_read_without_the_right_to_list_its_bucket(filemend, bucket):
    bucket.put("a")
    filemend.env |= key_without(bucket.endpoint, "s3:ListBucket")
    assert len(filemend.lines("scan", f"{bucket.url}/a")) == 1
    assert "AccessDenied" in filemend("scan", bucket.url, status=1).stderr


_SUM = {"x-amz-checksum-sha256": b64encode(bytes(32)).decode()}
_PARTS = {"etag": f'"{"0" * 32}-2"'}


@pytest.mark.parametrize(
    ("bucket_name", "headers", "taken"),
    [
        ("b", {"x-amz-server-side-encryption": "AES256"}, {"md5"}),
        ("b", {"x-amz-server-side-encryption": "aws:kms:dsse"}, set()),
        ("b", {"x-amz-server-side-encryption-customer-algorithm": "AES256"}, set()),
        ("b--usw2-az1--x-s3", {}, set()),
        ("b", _SUM | {"x-amz-checksum-type": "COMPOSITE"}, {"md5"}),
        ("b", _SUM | _PARTS, set()),
        ("b", _SUM | _PARTS | {"x-amz-checksum-type": "FULL_OBJECT"}, {"sha256"}),
        ("b", {name: f"{value}-2" for name, value in _SUM.items()}, {"md5"}),
    ],
)
def test_what_only_looks_like_a_digest_is_not_taken(bucket_name, headers, taken):
    head = Head(f"s3://{bucket_name}/key", 1, {"etag": f'"{"0" * 32}"'} | headers)
    assert head.digests().keys() == taken
