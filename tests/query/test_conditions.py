import gzip

import pytest

from filemend import InputError, UsageError
from filemend._query import conditions
from filemend._query.conditions import parse_selection, read_keys
from tests.support.catalogs import digest, ident
from tests.support.listings import base32

KEYS = (ident(1), digest(2), digest(3, "md5"), digest(4, "sha256"))
CLEAN = "".join(f"{key}\n" for key in KEYS)


@pytest.mark.parametrize(
    ("conditions", "least", "most"),
    [
        (["size=10..20"], 10, 20),
        (["size=10.."], 10, None),
        (["size = ..1,000"], None, 1000),
        (["size>10", "size<20"], 11, 19),
        (["size>=1.5kB", "size<=2 MiB"], 1500, 2 * 1024**2),
        (["size=5..50", "size=10..100"], 10, 50),
    ],
)
def test_size_ranges_hold_their_ends_and_intersect(conditions, least, most):
    selection = parse_selection(conditions)
    assert (selection.min_size, selection.max_size) == (least, most)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("pdf", "no field and operator"),
        ("colour=red", "none of the fields"),
        ("missing:colour", "none of the fields"),
        ("mimetype=", "missing:mimetype"),
        ("mimetype=text/plain and size<5000", "second condition"),
        ("name=*.tif OR type = image/png", "second condition"),
        ("path~scans && not:missing:md5", "second condition"),
        ("mimetype~pdf", "cannot be compared"),
        ("size!~1", "cannot be compared"),
        ("not:size!=1", "negated twice"),
        ("path=/a/*.tif", "path~ takes wildcards"),
        ("name=a/b", "no slash"),
        ("name~a", "cannot be compared"),
        ("result=fine", "one of intact"),
        ("checked<soon", "neither a date"),
        ("checked<999999y", "neither a date"),
        ("job=last", "not a job's number"),
        ("size=big", "not a size"),
        ("size=1.234", "not a size"),
        ("size=..", "at least one end"),
        ("size=9..1", "ends before it starts"),
        (f"size>{2**63 - 1}", "outside"),
        ("sha1=abc", "not a digest"),
        ("ident=abc", "not an ident"),
        ("url~a\0b", "NUL"),
        ("keys:a\0b", "NUL"),
        ("url~\udcff", "UTF-8"),
    ],
)
def test_a_bad_condition_names_its_fault_and_shows_the_syntax(condition, cause):
    with pytest.raises(UsageError, match=cause) as error:
        parse_selection([condition])
    assert "size=MIN..MAX" in str(error.value)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.upper().encode(),
        CLEAN.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        f"Für Jürgen\n\nident;note\n{CLEAN}".encode("cp1252"),
        f"Checksum\n ident | size\n-------+-----\n{CLEAN}".encode(),
        ("# chosen by size\n" + CLEAN + CLEAN).encode(),
        "".join(f'"{key}",,\n,,\n' for key in KEYS).encode(),
        "".join(f"{row};{key};a note\n" for row, key in enumerate(KEYS)).encode(),
        "".join(f"{key}  some file.pdf\n" for key in KEYS).encode(),
        CLEAN.replace(KEYS[0], f"https://fatcat.wiki/file/{KEYS[0]}").encode(),
        CLEAN.replace(KEYS[0], f'{{"release_ids":["{ident(9)}"],"ident":"{KEYS[0]}"}}').encode(),
        CLEAN.replace(KEYS[1], f'{{"md5hex":"{KEYS[2]}","sha1hex":"{KEYS[1]}"}}').encode(),
        CLEAN.replace(KEYS[1], f"sha1:{base32(KEYS[1])}").encode(),
    ],
)
def test_a_list_of_keys_reads_alike_however_it_is_saved(tmp_path, saved):
    (tmp_path / "keys").write_bytes(saved)
    assert read_keys(str(tmp_path / "keys")) == KEYS


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{digest(1)[:-1]}\n{CLEAN}", 1),
        (f"sha1\n1.2E+39\n{CLEAN}", 2),
        (f"To mend\nIdent,size\nunknown,12\n{CLEAN}", 3),
        (CLEAN + "x", 5),
        ("x", 1),
    ],
)
def test_a_line_without_a_key_is_refused(tmp_path, text, line):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(InputError, match=f"line {line}: "):
        read_keys(str(tmp_path / "keys"))


@pytest.mark.parametrize(
    "name",
    [
        "Pride and Prejudice: a novel.pdf",
        "Locks and keys: a history.pdf",
        "Lost or missing: 1914.tif",
        "Ink and type:2.tif",
        "x and y=2.png",
    ],
)
def test_a_name_may_hold_the_words_that_join_conditions(name):
    (condition,) = parse_selection([f"name={name}"]).located
    assert condition.value == name


def test_a_url_may_hold_what_looks_like_a_condition():
    url = "http://example.org/?id=1 and id=2"
    assert parse_selection([f"url~{url}"]).url_parts == (url,)
    assert parse_selection([f"url={url}"]).equals == (("urls", url),)


def test_too_many_keys_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(conditions, "MAX_KEYS", 3)
    (tmp_path / "keys").write_text(CLEAN)
    with pytest.raises(InputError, match="limit of 3 keys"):
        read_keys(str(tmp_path / "keys"))
