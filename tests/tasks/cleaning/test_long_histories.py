"""What reads histories holds a bounded number of edits, however many each file has."""

import pytest

from filemend._rules.type_correction import Judgement
from filemend._store.sql import verify
from filemend._store.sql.revisions import Revisions
from filemend._tasks import cleaning
from tests.support.samples import dumped, ident, row

FILES = 4


@pytest.fixture
def sizes(sample, monkeypatch):
    """How many revisions are read at each time, of files with a replaced type and 12 more edits."""
    sample.load(*(dumped(number, mimetype="application/x-rare") for number in range(FILES)))
    sample.catalog.import_([row(number) for number in range(FILES)])
    for job in range(12):
        sample.catalog.set(f"extra.job={job}", all=True)
    sizes, made_by = [], Revisions.made_by
    monkeypatch.setattr(
        Revisions, "made_by", lambda self, edits: sizes.append(len(edits)) or made_by(self, edits)
    )
    return sizes


def test_verify(sample, sizes, monkeypatch):
    monkeypatch.setattr(verify, "_AT_A_TIME", 5)
    assert sample.catalog.verify() == []
    assert max(sizes) <= 10


def test_clean_types_reads_only_the_edits_of_the_type(sample, sizes, monkeypatch):
    monkeypatch.setattr(cleaning, "judge_type", lambda *_: Judgement("dispute", None))
    assert sample.catalog.clean_types().edits == FILES
    # Each file as it was created, and as the import left it, all at once.
    assert sizes == [2 * FILES]
    assert sample.catalog.get(ident(0)).mimetype == "application/x-rare"
