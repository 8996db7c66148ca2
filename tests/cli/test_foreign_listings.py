"""Listings from other machines, and the way back from `export` to `load`."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from filemend import Catalog
from filemend._model.limits import MAX_CONTENT_BYTES
from tests.support.archives import revisit, write_archive
from tests.support.command import Command
from tests.support.listings import A, B, xlsx

IDENTS = "aaaaaaaaaaaaamztaaaaaaaaam", "aaaaaaaaaaaaamztaaaaaaaaai"


@pytest.fixture
def filemend(tmp_path):
    return Command(tmp_path)


@pytest.mark.parametrize(
    ("written", "root"), [("D:\\c", "D:\\c"), ("D:\\c", "D:/c/"), ("\\\\nas\\s", "\\\\nas\\s")]
)
def test_an_audit_finds_what_was_listed_on_windows(filemend, tmp_path, written, root):
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "b é").write_bytes(b"<html>")
    filemend("load", "-", stdin=f"{B.md5} *{written}\\b é\r\n")
    assert "1 intact" in filemend("audit", "c", "--root", f"{root}=c").stdout


def test_a_piped_workbook_loads_from_its_base(filemend, tmp_path):
    filemend("load", "-", "--base", "c", stdin=xlsx(files=[["md5", "path"], [A.md5, "a"]]))
    assert filemend.json("get", A.md5)["urls"][0]["url"] == f"file://{tmp_path}/c/a"


@pytest.mark.parametrize("format", ["dump", "csv", "file-meta", "hashdeep"])
@pytest.mark.parametrize("mimetype", ["a\x01b", "123"])
def test_odd_values_are_exported_so_that_they_load(filemend, format, mimetype):
    urls = [{"url": "file:///a%20offset%201-2", "rel": "file"}]
    values = {"sha1": A.sha1, "md5": A.md5, "sha256": A.sha256, "size": 1, "urls": urls}
    filemend("load", "-", stdin=json.dumps({"ident": IDENTS[0], "mimetype": mimetype} | values))
    exported = filemend("export", "--format", format).stdout
    # In hashdeep's listings, that name stands for a piece of a file.
    is_left_out = format == "hashdeep" or (format, mimetype) == ("file-meta", "a\x01b")
    status = 3 if is_left_out else 0
    job = filemend.json("--catalog", "again.db", "load", "-", stdin=exported, status=status)
    assert job["counts"] == ({"total": 0} if is_left_out else {"total": 1, "insert": 1})


def test_no_job_makes_a_file_too_large_to_load_again(tmp_path):
    extra = "x" * (MAX_CONTENT_BYTES - 50)
    rows = [{"ident": one, "sha1": A.sha1, "extra": {one: extra}} for one in IDENTS]
    # Numbers are written out in full.
    swelling = f'{{"ident": "{"a" * 26}", "extra": [{"1e15," * 1_000_000}1]}}'
    with Catalog(tmp_path / "a.db", create=True) as catalog:
        assert catalog.load([*rows, swelling]).counts["invalid"] == 1
        jobs = [
            catalog.load(["sha1,url", f"{A.sha1},http://a.org/{'a' * 20_000}"]),
            catalog.set(f"extra.more={'a' * 20_000}", where=[f"sha1={A.sha1}"]),
            catalog.apply(lambda file: replace(file, extra=[file.extra, "a" * 20_000])),
            catalog.clean_duplicates(),
        ]
        assert [job.edits for job in jobs] == [0] * 4
        catalog.export(tmp_path / "dump")
    with Catalog(tmp_path / "b.db", create=True) as again:
        assert again.load(tmp_path / "dump").counts == {"total": 2, "insert": 2}


@pytest.mark.parametrize("command", [["--help"], ["get", A.md5]])
def test_a_quick_command_imports_no_format(filemend, tmp_path, command):
    filemend("load", "-", stdin=A.md5)
    arguments = [sys.executable, "-X", "importtime", "-m", "filemend", *command]
    run = subprocess.run(arguments, cwd=tmp_path, env=filemend.env, capture_output=True, check=True)
    assert b"filemend._cli." in run.stderr
    assert run.stderr.count(b"filemend._formats.") == run.stderr.count(b"_formats.registry")


def test_a_revisit_that_names_no_digest_is_counted(filemend, tmp_path):
    record = revisit("http://a.org/", b"", fields={"WARC-Payload-Digest": None})
    write_archive(tmp_path / "a.warc.gz", [record])
    rows = filemend("scan", "a.warc.gz").stdout
    assert filemend.json("load", "-", stdin=rows, status=3)["counts"]["skip-missing-field"] == 1


@pytest.mark.parametrize("column", ["method", "how"])
def test_a_column_of_algorithms_is_believed_whatever_it_is_called(filemend, column):
    table = f"{column},digest\nSHA3-256,{A.sha256}\nSHA-256,{B.sha256}\n"
    job = filemend.json("load", "-", stdin=table, status=3)
    assert job["counts"] == {"total": 2, "invalid": 1, "insert": 1}
    assert [file["sha256"] for file in filemend.lines("export")] == [B.sha256]


@pytest.mark.parametrize("layout", ["{}\n", "[{}]"])
@pytest.mark.parametrize(("key", "options"), [("md5", ()), ("sum", ("--map", "md5=sum"))])
def test_a_json_row_of_a_table_keeps_its_path_among_the_rejects(
    filemend, tmp_path, layout, key, options
):
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "rows").write_text(layout.format(json.dumps({key: A.md5, "path": "a"})))
    filemend("load", "-", stdin=f"{B.md5}  b\n")
    job = filemend.json("import", "c/rows", *options, "--rejects", "rejects")
    assert job["counts"] == {"total": 1, "skip-no-match": 1}
    filemend("load", "rejects")
    assert filemend.json("get", A.md5)["urls"][0]["url"] == f"file://{tmp_path}/c/a"
