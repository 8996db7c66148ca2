import gzip
import hashlib
import io
import json
import sys
from datetime import datetime

import pytest

from filemend import InputError, UsageError
from tests.support.listings import A, read_rows
from tests.support.needs import lacking

SCHEMA = (
    "Bucket, Key, IsLatest, IsDeleteMarker, Size, LastModifiedDate, ETag, IsMultipartUploaded, "
    "EncryptionStatus"
)


def row(key, latest="true", marker="false", size=6, etag=A.md5, parts="false", sse="SSE-S3"):
    cells = "b", key, latest, marker, size, "2024-01-02T03:04:05.678Z", etag, parts, sse
    return ",".join(f'"{cell}"' for cell in cells) + "\n"


def csv_file(*rows):
    return gzip.compress("".join(rows).encode())


def report(folder, *data_files, format="CSV"):
    """The path of the manifest, in the layout that S3 writes."""
    for name in "data", "day":
        (folder / name).mkdir()
    files = []
    for number, data in enumerate(data_files):
        (folder / f"data/{number}").write_bytes(data)
        files.append({"key": f"b/all/data/{number}", "MD5checksum": hashlib.md5(data).hexdigest()})
    manifest = {"destinationBucket": "arn:aws:s3:::reports", "fileFormat": format, "files": files}
    path = folder / "day/manifest.json"
    path.write_text(json.dumps(manifest | {"fileSchema": SCHEMA}, indent=2))
    return path


def test_rows_are_objects_with_size_and_time(tmp_path):
    _, rows = read_rows(report(tmp_path, csv_file(row("d%2Fa+b%2B%C3%A9")), csv_file(row("c"))))
    seen = rows[0].value
    assert (seen.place.source, seen.md5, seen.size) == ("s3://b/d/a b+é", A.md5, 6)
    assert seen.place.modified == "2024-01-02T03:04:05.000000Z"
    assert [one.line for one in rows] == [1, 2]


def test_only_present_objects_are_rows(tmp_path):
    gone = row("a", marker="true", size="", etag=""), row("a", latest="false"), row("d/", size=0)
    _, rows = read_rows(report(tmp_path, csv_file(*gone, row("b"))))
    assert [one.value.place.source for one in rows] == ["s3://b/b"]


@pytest.mark.parametrize(
    "how", [{"etag": f"{A.md5}-2"}, {"parts": "true"}, {"sse": "SSE-KMS"}, {"sse": "SSE-C"}]
)
def test_some_etags_are_no_md5(tmp_path, how):
    _, (one,) = read_rows(report(tmp_path, csv_file(row("a", **how))))
    assert (one.value.md5, one.value.size) == (None, 6)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (row("a", latest="0"), "must be true or false is '0'"),
        (row("a").replace('","', '";"'), "not CSV as S3 writes it"),
        (row("a").replace('"b"', '"b c"'), "no bucket's name: 'b c'"),
    ],
)
def test_a_row_that_s3_did_not_write_is_invalid_and_says_why(tmp_path, text, reason):
    _, (one,) = read_rows(report(tmp_path, csv_file(text)))
    assert reason in one.value.reason


def test_a_manifest_that_lacks_its_schema_is_told_so(tmp_path):
    manifest = report(tmp_path, csv_file(row("a")))
    manifest.write_text(manifest.read_text().replace("fileSchema", "other"))
    with pytest.raises(InputError, match="missing required field `fileSchema`"):
        read_rows(manifest)


def test_a_changed_or_missing_data_file_refuses_the_report(tmp_path):
    manifest = report(tmp_path, csv_file(row("a")))
    (tmp_path / "data/0").write_bytes(csv_file(row("b")))
    with pytest.raises(InputError, match="data/0 does not have the MD5"):
        read_rows(manifest)
    (tmp_path / "data/0").unlink()
    with pytest.raises(InputError, match="'0' is missing"):
        read_rows(manifest)


@pytest.mark.parametrize("format", ["Parquet", "ORC"])
def test_parquet_and_orc_have_their_keys_as_they_are(tmp_path, format):
    try:
        import pyarrow as pa
        from pyarrow import orc, parquet
    except ImportError:
        lacking("pyarrow")
    columns = {"bucket": "b", "key": "a+b%20", "size": 6, "e_tag": A.md5}
    columns["last_modified_date"] = datetime.fromisoformat("2024-01-02T03:04:05")
    table = pa.Table.from_pylist([columns | {"is_latest": one} for one in (False, True)])
    (orc if format == "ORC" else parquet).write_table(table, file := io.BytesIO())
    _, (one,) = read_rows(report(tmp_path, file.getvalue(), format=format))
    assert (one.value.place.source, one.value.md5) == ("s3://b/a+b%20", A.md5)
    assert one.value.place.modified == "2024-01-02T03:04:05.000000Z"


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match="extra 'parquet'"):
        read_rows(report(tmp_path, b"PAR1", format="Parquet"))
