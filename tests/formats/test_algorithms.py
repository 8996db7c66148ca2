import subprocess

import pytest

from filemend import InputError
from tests.support.listings import A, B
from tests.support.needs import need_program

DIGESTS = {32: A.md5, 40: A.sha1, 64: A.sha256, 128: A.sha256 * 2}
OTHERS = {
    128: "BLAKE2b SHA3-512 Whirlpool blake2b-512",
    64: "SHA3-256 sha3_256 BLAKE2s BLAKE2sp blake2b-256 BLAKE3 SHA512-256 Keccak-256 shake128 SM3",
    40: "RIPEMD-160 rmd160 HAS-160",
    32: "MD4 xxh128 ED2K",
}
# A listing's name and content, with the label and the digest left out.
PLACES = [
    ("sums", "# {label}\n{digest}  a\n"),
    ("sums", "# Made on Monday\n\n# {label} checksums:\n# by the vendor\n{digest}  a\n"),
    ("sums", "// Algorithm: {label}\n{digest}  a\n"),
    ("sums", "[{label}]\n{digest}  a\n"),
    ("sums", "{label} (a) = {digest}\n"),
    ("sums", "{label}(a)= {digest}\n"),
    ("sums", "{digest} ?{label}*a\n"),
    ("a.iso.{label}", "{digest}  a\n"),
    ("a.iso.{label}", "{digest}\n"),
    ("{label}SUMS.txt", "{digest}  a\n"),
    ("manifest-{label}.txt", "{digest}  data/a\n"),
    ("photos_{label}.csv", "hash,path\n{digest},a\n"),
    ("table", "Algorithm,Hash,Path\n{label},{digest},a\n"),
    ("table", "{label} sums;\nchecksum;size\n{digest};5\n"),
]


def digests(values):
    return [one.md5 or one.sha1 or one.sha256 or one.sha512 for one in values]


@pytest.mark.parametrize(("name", "content"), PLACES)
@pytest.mark.parametrize("length", OTHERS)
def test_another_algorithm_is_refused_by_name_wherever_it_is_stated(read, name, content, length):
    for label in OTHERS[length].split():
        text = content.format(label=label, digest=DIGESTS[length])
        refused = read(text, name=name.format(label=label))[-1]
        assert label.replace("_", "-") in refused.reason.replace("_", "-")


@pytest.mark.parametrize(("name", "content"), PLACES)
def test_a_kept_algorithm_is_read_wherever_it_is_stated(read, name, content):
    for label, length in ("MD5", 32), ("SHA-1", 40), ("sha256", 64), ("SHA2-256", 64):
        text = content.format(label=label, digest=DIGESTS[length])
        assert digests(read(text, name=name.format(label=label))[-1:]) == [DIGESTS[length]]


@pytest.mark.parametrize(
    ("name", "algorithm"), [("B3SUMS", "BLAKE3"), ("a.b3", "BLAKE3"), ("b2sums.txt.gz", "BLAKE2")]
)
def test_a_short_name_is_spelled_out(read, name, algorithm):
    assert algorithm in read(f"{A.sha256}  a\n", name=name)[0].reason


@pytest.mark.parametrize(
    "name",
    ["B3SUMS-2024-01-05", "B3SUMS.1", "B3SUMS.old", "b3sums (2).txt", "blake3_20240105T0300.txt"],
)
def test_a_date_or_the_mark_of_a_copy_hides_no_name(read, name):
    assert "BLAKE3" in read(f"{A.sha256}  a\n", name=name)[0].reason.upper()


@pytest.mark.parametrize(
    "name",
    [
        "blake3-1.5.tar.gz.sha256",
        "blake3-release-checksums.txt",
        "william-blake.txt",
        "box-b3.txt",
        "tiger-checksums.txt",
        "room-md4.txt",
        "asm3.txt",
        "manifest-2020.txt",
    ],
)
def test_a_name_that_resembles_an_algorithm_is_no_label(read, name):
    assert digests(read(f"{A.sha256}  a\n", name=name)) == [A.sha256]


@pytest.mark.parametrize(
    "comment",
    [
        "blake3-1.5.tar.gz",
        "/src/blake3",
        "Box B3",
        "SHA-512 is elsewhere",
        "SHA-256, not SHA3-256",
        "Not SHA3-256 but SHA-256",
        "K12 lesson plans",
        "Photographs from room SM3",
        "Made on Monday with BLAKE3",
        "SHA-256 sums of the BLAKE3 release",
        f"{B.sha256}  blake3",
        f"BLAKE3 (a) = {B.sha256}",
    ],
)
def test_a_comment_that_resembles_a_heading_is_no_label(read, comment):
    values = read(f"# {comment}\n{A.sha256}  blake3\n{B.sha256}  b\n")
    assert digests(values) == [A.sha256, B.sha256]


def test_a_heading_holds_across_chunks_until_the_next(read):
    section = f"{A.sha256}  {'a' * 500}\n" * 3000
    values = read(f"# SHA3-256\n# MD5 is elsewhere\n{section}# SHA-256\n{section}")
    assert all("SHA3-256" in one.reason for one in values[:3000])
    assert digests(values[3000:]) == [A.sha256] * 3000


def test_a_named_format_outweighs_the_name_of_the_file(read):
    assert digests(read(f"{A.sha256}  a\n", name="sm3.txt", format="sha256sum")) == [A.sha256]


def test_a_named_format_outweighs_no_heading_or_tag(read):
    plain, tagged, headed = read(
        f"# SHA-256 sums of the BLAKE3 release\n{A.sha256}  a\nK12 (b) = {B.sha256}\n"
        f"# SHA3-256\n{B.sha256}  c\n",
        format="sha256sum",
    )
    assert plain.sha256 == A.sha256
    assert "K12" in tagged.reason
    assert "SHA3-256" in headed.reason


@pytest.mark.parametrize("heading", ["BLAKE3, SHA-256", "SHA256/BLAKE3"])
def test_a_heading_with_two_algorithms_of_one_length_is_not_trusted(read, heading):
    assert "BLAKE3" in read(f"# {heading}\n{A.sha256}  a\n{B.sha256}  b\n")[0].reason


def test_a_heading_may_name_algorithms_of_different_lengths(read):
    kept, other = read(f"# MD5, BLAKE2b\n{A.md5}  a\n{A.sha256 * 2}  b\n")
    assert kept.md5 == A.md5
    assert "BLAKE2b" in other.reason


def test_a_column_named_for_another_algorithm_is_not_read_even_by_a_map(read):
    table = f"BLAKE3 hash,size\n{A.sha256},5\n"
    with pytest.raises(InputError, match="BLAKE3"):
        read(table)
    assert "BLAKE3" in read(table, columns={"sha256": "1"})[0].reason


def test_an_algorithm_column_is_about_the_column_that_names_none(read):
    assert digests(read(f"sha256,algorithm\n{A.sha256},deflate\n")) == [A.sha256]
    assert "not a digest" in read(f"hash,algorithm\n{A.sha256},MD5\n")[0].reason


def test_what_b2sum_writes(read):
    line = subprocess.check_output([need_program("b2sum"), "--tag", "-l", "256", __file__])
    assert "BLAKE2b-256" in read(line)[0].reason
