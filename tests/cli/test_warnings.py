"""Disputed types and truncated files are counted, listed in full, and acted on only when asked."""

import hashlib
from base64 import b32encode

import pytest

from filemend import Catalog, UsageError
from tests.support import archives
from tests.support.samples import CUT_PDF, LOGIN_PAGE, ident, jsonl, pdf, stored_as

# More than one report shows, in files and in pairs of types.
DISPUTED = 13


def rare(number):
    return f"application/x-rare-{number}"


@pytest.fixture
def filemend(on_each_back_end):
    """PDFs that are stored under types that nobody knows, a cut PDF, and a login page as CSV."""
    papers = on_each_back_end.folder / "papers"
    papers.mkdir()
    stored = {number: (pdf(number), rare(number)) for number in range(DISPUTED)}
    stored |= {100: (CUT_PDF, "application/pdf"), 101: (LOGIN_PAGE, "text/csv")}
    for number, (content, _) in stored.items():
        (papers / f"{number}.pdf").write_bytes(content)
    files = [stored_as(number, *file) for number, file in stored.items()]
    on_each_back_end("load", "-", stdin=jsonl(files))
    return on_each_back_end


@pytest.fixture(params=["backfill", "import"])
def command(request, filemend):
    if request.param == "backfill":
        return "backfill", "papers"
    filemend("scan", "papers", "-o", "seen.jsonl")
    return "import", "seen.jsonl"


def test_the_report_counts_them_and_says_what_to_do(filemend, command):
    disputes = {rare(number): {"application/pdf": 1} for number in range(DISPUTED)}
    trial = filemend.json(*command, "--dry-run")
    assert (trial["disputes"], trial["truncated"]) == (disputes, 1)
    dry, real = filemend(*command, "--dry-run").stdout, filemend(*command).stdout
    for text in dry, real:
        assert f"disputed and kept, in {DISPUTED} files" in text
        assert "3  in 3 rarer pairs" in text
        assert "--replace-disputed; add --submit" in text
        assert "Truncated: 1 file. With --mark-truncated" in text
    assert "filemend show" not in dry
    assert "`filemend show 2` lists the disputed and truncated files." in real
    assert filemend.json("get", ident(0))["mimetype"] == rare(0)
    assert "content_scope" not in filemend.json("get", ident(100))


def test_show_lists_every_pair_and_every_file_with_its_evidence(filemend, command):
    filemend(*command)
    lines = filemend("show", 2, "--limit", 0).stdout.splitlines()
    for number in range(DISPUTED):
        assert f"  1  {rare(number)} -> application/pdf" in lines
        (line,) = (one for one in lines if ident(number) in one)
        assert f"disputed   file {ident(number)}  {rare(number)} -> application/pdf  (" in line
        assert f"papers/{number}.pdf" in line
    assert sum(one.startswith(f"  truncated  file {ident(100)}  (") for one in lines) == 1

    warnings = {one["ident"]: one for one in filemend.json("show", 2, "--limit", 0)["warnings"]}
    assert warnings.keys() == set(map(ident, [*range(DISPUTED), 100]))
    first = warnings[ident(0)]
    assert (first["kind"], first["stored_type"]) == ("disputed", rare(0))
    assert first["observed_type"] == "application/pdf"
    assert first["evidence"]["path"].endswith("papers/0.pdf")
    assert filemend.json("show", 1)["warnings"] == []


def test_a_curator_decides_on_the_disputed_types(filemend, command):
    filemend(*command)
    assert filemend.json(*command, "--replace-disputed", "--submit")["edits"] == DISPUTED
    assert filemend.json("get", ident(0))["mimetype"] == rare(0)
    filemend("accept", 3)
    assert filemend.json("get", ident(0))["mimetype"] == "application/pdf"
    assert "disputed" in filemend.json("history", ident(0))[0]["evidence"]


def test_the_advice_for_a_backfill_through_an_index_can_be_followed(filemend):
    record = archives.capture("https://a.example/", pdf(0))
    (filemend.folder / "a.warc").write_bytes(record)
    digest = b32encode(hashlib.sha1(pdf(0)).digest()).decode()
    capture = f"https://a.example/ application/pdf 200 {digest} - - {len(record)} 0 a.warc"
    (filemend.folder / "a.cdx").write_text(
        f" CDX N b a m s k r M S V g\nexample,a)/ 20200101000000 {capture}\n"
    )
    command = "backfill", "--index", "a.cdx", "."
    assert "undo" not in filemend(*command).stdout
    replaced = filemend.json(*command, "--replace-disputed")["corrections"]
    assert replaced == {rare(0): {"application/pdf": 1}}


def test_types_cannot_be_both_kept_and_replaced(filemend):
    refusal = filemend("backfill", "papers", "--keep-mimetype", "--replace-disputed", status=2)
    assert "not both" in refusal.stderr


def test_the_history_says_why_a_type_was_replaced_and_that_a_file_is_truncated(filemend, command):
    report = filemend(*command, "--mark-truncated").stdout
    assert "Truncated: 1 file.\n" in report
    assert filemend.json("get", ident(100))["content_scope"] == "truncated"
    assert "truncated" in filemend.json("history", ident(100))[0]["evidence"]
    why = filemend.json("history", ident(101))[0]["evidence"]["refuted"]
    assert f"refuted: {why}" in filemend("history", ident(101)).stdout


def test_load_counts_truncated_files_and_marks_them_when_asked(on_each_back_end):
    filemend = on_each_back_end
    (filemend.folder / "cut.pdf").write_bytes(CUT_PDF)
    seen = filemend("scan", "cut.pdf").stdout
    assert filemend.json("load", "-", "--mark-truncated", stdin=seen)["truncated"] == 1
    (file,) = filemend.lines("export")
    assert file["content_scope"] == "truncated"
    assert [one["ident"] for one in filemend.json("show", 1)["warnings"]] == [file["ident"]]


def test_a_program_walks_them_by_kind(filemend, location, monkeypatch):
    monkeypatch.setattr("filemend._catalog.catalog._PAGE", 5)
    with Catalog(location) as catalog:
        job = catalog.backfill(filemend.folder / "papers").id
        assert len({one.ident for one in catalog.warnings(job)}) == DISPUTED + 1
        assert [one.ident for one in catalog.warnings(job, kind="truncated")] == [ident(100)]
        with pytest.raises(UsageError, match="disputed, truncated, contradicted"):
            catalog.warnings(job, kind="odd")
