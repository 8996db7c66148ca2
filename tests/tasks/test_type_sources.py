"""A listing's word does not replace a type that came from the bytes or from an editor."""

import hashlib

import pytest
from msgspec.structs import replace

from tests.support.catalogs import PDF
from tests.support.samples import LOGIN_PAGE, pdf

HTML = "text/html"
BODIES = {"page": LOGIN_PAGE, "paper": pdf(1)}
PAGE, PAPER = (hashlib.sha1(body).hexdigest() for body in BODIES.values())


def table(**types):
    rows = (f"{hashlib.sha1(BODIES[name]).hexdigest()},{type}" for name, type in types.items())
    return ["sha1,mimetype", *rows]


def typed(catalog, key):
    file = catalog.get(key)
    return file.mimetype, file.type_source


@pytest.fixture
def catalog(sample):
    (sample.folder / "files").mkdir()
    for name, body in BODIES.items():
        (sample.folder / "files" / name).write_bytes(body)
    sample.catalog.load(table(page=PDF, paper=PDF))
    return sample.catalog


def test_the_same_table_does_not_take_back_a_correction(catalog, sample):
    assert typed(catalog, PAGE) == (PDF, None)
    catalog.backfill(sample.folder / "files")
    job = catalog.import_(table(page=PDF, paper="image/png"))
    assert (job.edits, job.disputes) == (0, {HTML: {PDF: 1}, PDF: {"image/png": 1}})
    assert (typed(catalog, PAGE), typed(catalog, PAPER)) == ((HTML, "bytes"), (PDF, "bytes"))
    assert catalog.import_(table(page=PDF), replace_disputed=True).edits == 1
    assert typed(catalog, PAGE) == (PDF, "listing")


def test_a_table_replaces_a_claim_or_another_table(catalog):
    for type in HTML, "image/png":
        assert catalog.import_(table(page=type)).edits == 1
        assert typed(catalog, PAGE) == (type, "listing")


@pytest.mark.parametrize("how", ["set", "apply"])
def test_an_editors_type_stands_through_later_edits(catalog, how):
    if how == "set":
        catalog.set("mimetype=image/png", all=True)
    else:
        catalog.apply(lambda file: replace(file, mimetype="image/png"))
    catalog.apply(lambda file: replace(file, content_scope="sample", type_source=None))
    assert catalog.import_(table(page=PDF)).disputes == {"image/png": {PDF: 1}}
    assert typed(catalog, PAGE) == ("image/png", "editor")


@pytest.mark.parametrize("is_edited_since", [False, True])
def test_an_undo_gives_a_type_its_source_back(catalog, sample, is_edited_since):
    catalog.backfill(sample.folder / "files")
    job = catalog.set("mimetype=image/png", all=True)
    if is_edited_since:
        catalog.set("content_scope=sample", all=True)
    catalog.undo(job.id)
    assert typed(catalog, PAGE) == (HTML, "bytes")


def test_a_loaded_folders_types_are_from_the_bytes_and_survive_a_merge(sample):
    (sample.folder / "files").mkdir()
    (sample.folder / "files" / "page").write_bytes(LOGIN_PAGE)
    catalog = sample.catalog
    catalog.load(sample.folder / "files")
    # No ident sorts before this one, so its file survives.
    least = "2" * 25 + "4"
    first = replace(catalog.get(PAGE), ident=least, revision=None, urls=(), type_source=None)
    catalog.load([first])
    assert catalog.clean_duplicates().counts["merged"] == 1
    assert (catalog.get(PAGE).ident, *typed(catalog, PAGE)) == (first.ident, HTML, "bytes")
