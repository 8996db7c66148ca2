"""A sidecar in a loaded folder declares the file beside it."""

import pytest

from tests.support.folders import put
from tests.support.packages import digest

TEXT = "the recording\n"


@pytest.fixture
def here(sqlite_drive):
    return sqlite_drive


@pytest.mark.parametrize("algorithm", ["md5", "sha512"])
def test_a_file_that_agrees_with_its_sidecar_passes(here, algorithm):
    here.put({"a.wav": TEXT, f"a.wav.{algorithm}": digest(algorithm, TEXT)})
    assert here.catalog.load(here.path).counts == {"total": 2, "insert": 2}
    assert here.catalog.load(here.path).counts == {"total": 2, "exists": 2}
    assert here.findings() == []


def test_the_load_names_a_file_that_contradicts_its_sidecar(filemend, tmp_path):
    put(tmp_path / "d", {"a.wav": "spoiled", "a.wav.MD5": f"{digest('md5', TEXT)}  a.wav\n"})
    for _ in range(2):
        assert "a.wav: md5" in filemend("load", "d", status=3).stderr
        filemend("audit", "--accept", "corrupt,edited", status=3)


def test_a_copy_restores_a_file_that_contradicts_its_sidecar(here):
    here.put({"a.wav": "spoiled", "a.wav.md5": digest("md5", TEXT), "spare": TEXT})
    here.catalog.load(here.path)
    assert here.findings() == [("changed", "a.wav")]
    assert [one.outcome for one in here.catalog.repair()] == ["restored"]
    assert here.findings() == []


def test_a_sidecar_that_is_put_right_is_an_edit(here):
    here.put({"a.wav": TEXT, "a.wav.md5": digest("md5", "other")})
    here.catalog.load(here.path)
    here.edit("a.wav.md5", digest("md5", TEXT))
    here.findings(accept=["edited"])
    assert here.findings() == []


@pytest.mark.parametrize("algorithm", ["md5", "sha512"])
@pytest.mark.parametrize("how", ["loaded", "accepted"])
def test_a_later_sidecar_that_contradicts_a_known_file_is_a_finding(here, how, algorithm):
    here.put({"a.wav": TEXT})
    here.catalog.load(here.path)
    here.put({f"a.wav.{algorithm}": digest(algorithm, "other")})
    if how == "loaded":
        assert here.catalog.load(here.path).counts["conflict"]
    else:
        here.findings(accept=["new"])
    both = [("changed", "a.wav"), ("changed", f"a.wav.{algorithm}")]
    assert here.findings() == here.findings(older_than="30d") == both
