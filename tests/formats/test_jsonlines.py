import json

import pytest
from msgspec.structs import replace

from filemend import File, Url
from filemend._formats.chunks import Unusable
from filemend._model.limits import MAX_NESTING, MAX_SIZE, MAX_TYPE_LENGTH, MAX_URLS
from tests.support.listings import A, B, base32, meta_line, observed

IDENT, OTHER = "aaaaaaaaaaaaamztaaaaaaaaam", "aaaaaaaaaaaaamztaaaaaaaaai"
REVISION = "00000000-0000-0000-3333-00000000000a"
CLEAN = meta_line(A) + meta_line(B)


def dump_line(**fields):
    return json.dumps({"ident": IDENT, "state": "active", "revision": REVISION} | fields) + "\n"


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n \n\n"),
        CLEAN.encode("utf-16"),
        "\ufeff" + meta_line(A) + "\ufeff" + meta_line(B),
        meta_line(A, sha1hex=A.sha1.upper(), md5hex=f"md5:{A.md5}") + meta_line(B),
        meta_line(A, sha1hex=base32(A.sha1), size_bytes="1234") + meta_line(B, size_bytes=6.0),
        meta_line(A, ident="x", url=5, status="ok") + meta_line(B, path=[]),
    ],
)
def test_rows_as_people_save_them_read_like_clean_ones(read, content):
    assert read(content) == [A, B]
    assert read.format == "file-meta"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (meta_line(A, sha1hex=A.sha1[:-1]), "sha1hex is not a digest"),
        (meta_line(A, sha1hex=A.md5), "sha1hex is not a digest"),
        (meta_line(A, md5hex="g" + A.md5[1:]), "md5hex is not a digest"),
        (meta_line(A, sha256hex="ab " + A.sha256[3:]), "sha256hex is not a digest"),
        (meta_line(A, md5hex=5), "md5hex is not a string"),
        (meta_line(A, size_bytes=-1), "size_bytes is outside 0 to"),
        (meta_line(A, size_bytes=MAX_SIZE + 1), "size_bytes is outside 0 to"),
        (meta_line(A, size_bytes=1.5), "size_bytes is not a whole number"),
        (meta_line(A, size_bytes=True), "size_bytes is not a whole number"),
        (meta_line(A, size_bytes="big", md5hex=None), "size_bytes is not a whole number"),
        (meta_line(A, mimetype=["a/b"]), "mimetype is not a string"),
        (meta_line(A, mimetype="a/\x1b[0m"), "mimetype holds a control character"),
        (meta_line(A, mimetype="a" * (MAX_TYPE_LENGTH + 1)), "limit of 1,000"),
        (meta_line(A, other=nested(MAX_NESTING)), "limit of 100 levels"),
        ("[" * 100_000 + "\n", "limit of 100 levels"),
        (meta_line(A)[:50] + "\n", "cut short"),
        (meta_line(A).strip() + meta_line(A), "trailing characters"),
        ("[1]\n", "not a JSON object"),
        ("sha1,size\n", "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_names_its_cause_even_when_it_comes_first(read, line, cause):
    bad, *rest = read(line + CLEAN)
    assert bad.outcome == "invalid"
    assert cause in bad.reason
    assert rest == [A, B]


@pytest.mark.parametrize("key", ["sha1hex", "md5hex", "sha256hex", "size_bytes", "mimetype"])
@pytest.mark.parametrize("nothing", [None, ""])
def test_a_missing_value_is_named(read, key, nothing):
    assert read(meta_line(A, **{key: nothing})) == [
        Unusable("skip-missing-field", f"{key} is missing")
    ]


def test_size_0_is_a_value_and_the_type_keeps_its_spelling(read):
    seen = replace(A, size=0, mimetype="Text/HTML; charset=x")
    assert read(meta_line(seen)) == [seen]


def test_bad_and_blank_lines_leave_the_others_and_their_numbers_alone(read):
    seen = [observed(b"%d" % number) for number in range(12_000)]
    lines = list(map(meta_line, seen))
    lines[7], lines[5000], lines[11_999] = "\n", meta_line(A, sha1hex="z" * 40), "{"
    rows = read.rows("".join(lines))
    assert [row.line for row in rows if isinstance(row.value, Unusable)] == [5001, 12_000]
    assert sum(row.value == seen[row.line - 1] for row in rows) == 11_997 == len(rows) - 2


def test_ingest_results_give_their_file_meta(read):
    results = [
        {"hit": False, "status": "bad-pdf", "request": {}, "file_meta": json.loads(meta_line(A))},
        {"hit": False, "status": "no-capture", "request": {}},
    ]
    good, failed = read("\n".join(map(json.dumps, results)))
    assert good == A
    assert failed.outcome == "skip-missing-field"
    assert "no-capture" in failed.reason


@pytest.mark.parametrize("unknown", [{}, {"edit_extra": {}}])
def test_a_dump_line_is_the_file_exactly_as_given(read, unknown):
    fields = {"size": -5, "sha1": A.sha1, "mimetype": " ?\n", "content_scope": "x", "extra": [0]}
    url = {"url": "not a URL", "rel": "any"}
    line = dump_line(**fields, **unknown, urls=[url, url], release_ids=[IDENT, OTHER])
    assert read(line) == [
        File(
            ident=IDENT,
            revision=REVISION,
            urls=(Url(**url),) * 2,
            release_ids=(IDENT, OTHER),
            **fields,
        )
    ]
    assert read.format == "dump"


def test_a_dump_keeps_states_and_mixes_with_other_rows(read):
    lines = dump_line(state="redirect", redirect=OTHER) + dump_line(state="deleted") + meta_line(A)
    assert read(lines) == [
        File(ident=IDENT, state="redirect", redirect=OTHER),
        File(ident=IDENT, state="deleted"),
        A,
    ]


def test_a_dump_line_at_the_limits_is_read(read):
    urls, extra = [{"url": "u", "rel": "r"}] * MAX_URLS, nested(MAX_NESTING - 1)
    (file,) = read(dump_line(ident=IDENT.upper(), urls=urls, extra=extra))
    assert (file.ident, len(file.urls), file.extra) == (IDENT, MAX_URLS, extra)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ident": None}, "ident is missing"),
        ({"ident": IDENT[:-1] + "b"}, "ident is not an ident"),
        ({"revision": REVISION.replace("0-", "-0")}, "revision is not a UUID"),
        ({"release_ids": ["1" * 26]}, "release_ids is not an ident"),
        ({"state": "gone"}, "state is none of"),
        ({"state": "redirect"}, "redirect is missing"),
        ({"state": "redirect", "redirect": IDENT}, "the file itself"),
        ({"redirect": OTHER}, "the state is active"),
        ({"sha1": "z" * 40}, "sha1 is not a digest"),
        ({"size": 2**63}, "size is outside"),
        ({"mimetype": "a\0"}, "mimetype holds a NUL"),
        ({"content_scope": "a\0"}, "content_scope holds a NUL"),
        ({"urls": [{"url": "", "rel": "web"}]}, "has no url"),
        ({"urls": [{"url": "u", "rel": "r"}] * (MAX_URLS + 1)}, "limit of 100,000"),
        ({"extra": nested(MAX_NESTING)}, "limit of 100 levels"),
    ],
)
def test_a_bad_dump_line_names_its_cause(read, fields, cause):
    bad, good = read(dump_line(**fields) + dump_line())
    assert bad.outcome == "invalid"
    assert cause in bad.reason
    assert good == File(ident=IDENT, revision=REVISION)


def test_sandcrawlers_dump_has_the_sha1_in_a_column_of_its_own(read):
    rows = [(A, meta_line(A)), (B, meta_line(B, md5hex=None)), (A, meta_line(B)), (B, meta_line(B))]
    whole, partial, mixed_up, last = read("".join(f"{key.sha1}\t{row}" for key, row in rows))
    assert (whole, last, read.format) == (A, B, "file-meta")
    assert partial == Unusable("skip-missing-field", "md5hex is missing")
    assert "two SHA-1s" in mixed_up.reason


def test_sandcrawlers_pdftext_rows_give_their_file_meta(read):
    meta = json.loads(meta_line(A))
    rows = [
        {"key": A.sha1, "sha1hex": A.sha1, "status": "success", "file_meta": meta, "text": "x"},
        {"sha1hex": A.sha1, "status": "error-wayback", "file_meta": None},
        {"sha1hex": B.sha1, "status": "success", "file_meta": meta},
    ]
    good, failed, mixed_up = read("\n".join(map(json.dumps, rows)))
    assert good == A
    assert (failed.outcome, "error-wayback" in failed.reason) == ("skip-missing-field", True)
    assert "two SHA-1s" in mixed_up.reason


def test_a_row_of_fields_keeps_its_list_of_urls(read):
    urls = [{"url": "https://a.org/1", "rel": "repository"}, "https://a.org/2"]
    rows = {"sha1": A.sha1, "urls": urls}, {"sha1": A.sha1, "urls": [7]}
    good, bad = read("\n".join(map(json.dumps, rows)))
    assert good.urls == (Url(**urls[0]), Url(url=urls[1], rel="web"))
    assert "an entry of urls" in bad.reason
