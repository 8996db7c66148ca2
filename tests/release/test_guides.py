"""Every command of every guide is typed as it stands, and prints what the guide shows."""

import subprocess
import sys

import pytest

from tests.support.guides import GUIDES, followed
from tests.support.needs import ROOT

SAMPLE = [sys.executable, ROOT / "examples" / "sample.py"]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_goes_as_it_says(page, on_each_back_end):
    assert followed(page, on_each_back_end) == page.read_text(), "run `make docs`"


def test_other_output_or_another_status_is_noticed(filemend, tmp_path):
    page = tmp_path / "guide.md"
    start = "```console\n$ python examples/sample.py drive /tmp/example && cd /tmp/example\n"
    page.write_text(f"{start}$ pwd\n/elsewhere\n```\n")
    assert followed(page, filemend) == f"{start}$ pwd\n/tmp/example\n```\n"
    page.write_text(f"{start}$ true  # status 3\n```\n")
    with pytest.raises(AssertionError, match="status 3"):
        followed(page, filemend)


def test_no_sample_is_made_while_a_catalog_of_ones_own_is_named(filemend, tmp_path):
    env = filemend.env | {"FILEMEND_CATALOG": "mine.db"}
    result = subprocess.run([*SAMPLE, "drive", tmp_path / "new"], env=env, capture_output=True)
    assert b"unset FILEMEND_CATALOG" in result.stderr
    assert not (tmp_path / "new").exists()
