import io
import zipfile

import openpyxl
import pytest

from filemend import InputError, Observation
from filemend._formats.listing import as_stream, open_listing
from filemend._rules.urls import file_url
from tests.support.archives import zipped
from tests.support.listings import A, B, ods, xlsx

each_kind = pytest.mark.parametrize("book", [xlsx, ods])


@each_kind
def test_a_sheet_reads_as_a_table_with_its_own_row_numbers(read, tmp_path, book):
    sheet = [
        ["Inventory"],
        [],
        ["", "SHA-1", "Größe", "Path", "Note"],
        ["", A.sha1, 1234, 'é "a"', "x\ny"],
        ["", B.sha1],
    ]
    rows = read.rows(book(files=sheet), columns={"size": "Größe"})
    first = Observation(sha1=A.sha1, size=1234, urls=(file_url(f'{tmp_path}/é "a"'),))
    assert [(row.line, row.value) for row in rows] == [(4, first), (5, Observation(sha1=B.sha1))]
    assert read.format == book.__name__


@each_kind
def test_numbers_that_have_lost_digits_are_invalid(read, book):
    rounded, short, fraction = read(
        book(files=[["md5", "size"], [1.2345e31], [123], [A.md5, 1.234]])
    )
    assert "rounded" in rounded.reason
    assert "not a digest" in short.reason
    assert "not a whole number" in fraction.reason


@each_kind
def test_every_sheet_is_read_or_named_even_from_a_pipe(book):
    data = book(
        about=[["Hello"]], old=[["md5"], [A.md5]], empty=[], new=[["size", "sha1"], [6, B.sha1]]
    )
    with open_listing(as_stream(io.BytesIO(data))) as listing:
        rows = [row for chunk in listing.chunks() for row in listing.parser.parse(chunk)]
    assert [(row.line, row.value) for row in rows] == [
        (2, Observation(md5=A.md5)),
        (4, Observation(sha1=B.sha1, size=6)),
    ]
    left_out, numbered = listing.notes
    assert "'about' of the input was left out" in left_out
    assert "'new' is line 3" in numbered


def test_a_workbook_without_digests_is_refused(read):
    with pytest.raises(InputError, match=r"sheet 'files'.*--map"):
        read(xlsx(files=[["size", "path"], [1, "a"]]))


@pytest.mark.parametrize("corner", [b'"XFD1048576"', b'"CA1048576"'])
def test_a_small_file_that_expands_hugely_is_refused(read, capfd, corner):
    with zipfile.ZipFile(io.BytesIO(xlsx(files=[["md5"], [A.md5]]))) as book:
        members = {name: book.read(name) for name in book.namelist()}
    name = "xl/worksheets/sheet1.xml"
    members[name] = members[name].replace(b'"A2"', corner)
    with pytest.raises(InputError, match="passes the limit"):
        read(zipped(members))
    assert capfd.readouterr().err == ""


@each_kind
def test_a_sheet_may_be_named_for_its_algorithm(read, book):
    data = book(SHA3_256=[["checksum"], [A.sha256]], SHA256=[["checksum"], [B.sha256]])
    other, kept = read(data)
    assert "SHA3-256" in other.reason
    assert kept.sha256 == B.sha256
    assert read(data, columns={"sha256": "checksum"})[0].sha256 == A.sha256


@each_kind
def test_the_digests_of_one_path_are_joined_across_sheets(read, book):
    first, second = read(
        book(a=[["path", "md5"], ["x", A.md5]], b=[["path", "hash"], ["x", A.sha1]])
    )
    assert first == second
    assert (first.md5, first.sha1) == (A.md5, A.sha1)


@each_kind
@pytest.mark.parametrize("number", [1999.5, 1.234, 7])
def test_a_number_is_a_path_as_it_is_shown(read, tmp_path, book, number):
    (seen,) = read(book(files=[["md5", "path", "size"], [A.md5, number, "1.234"]]))
    assert (seen.urls, seen.size) == ((file_url(f"{tmp_path}/{number}"),), 1234)


PADDED = [
    (2020.1, "0.00", "2020.10", "2020.10"),
    (42, "00000", "00042", "00042"),
    (7, "00.000_ ;-0", "07,000", "07.000"),
    (1.256, "0.00", "1.26", "1.256"),
    (1000, "#,##0", "1,000", "1000"),
]


def padded_xlsx(number, format, shown):
    book = openpyxl.load_workbook(io.BytesIO(xlsx(about=[], files=[[], ["", "md5", "id", "size"]])))
    book["files"].append(["", A.md5, number, 1234])
    book["files"]["C3"].number_format, book["files"]["D3"].number_format = format, "0.000"
    book.save(file := io.BytesIO())
    return file.getvalue()


def padded_ods(number, format, shown):
    rows = [[], ["", "md5", "id", "size"], ["", A.md5, number, 1234]]
    with zipfile.ZipFile(io.BytesIO(ods(about=[], files=rows))) as book:
        members = {name: book.read(name) for name in book.namelist()}
    text = members["content.xml"].decode()
    text = text.replace(f">{number}<", f">{shown}<").replace(">1234<", ">1234.000<")
    return zipped(members | {"content.xml": text.encode()})


@pytest.mark.parametrize("book", [padded_xlsx, padded_ods])
@pytest.mark.parametrize(("number", "format", "shown", "id"), PADDED)
def test_a_number_keeps_its_formats_zeros_and_is_not_rounded(read, book, number, format, shown, id):
    (seen,) = read(book(number, format, shown), columns={"id": "id"})
    assert (seen.id, seen.size) == (id, 1234)
