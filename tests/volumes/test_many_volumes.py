"""What is done for one volume costs the same however many others there are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filemend._model.folder_map import FolderMap
from filemend._store.records import StoredVolume
from filemend._store.sql.volumes import Layout
from filemend._volumes import probing
from tests.support import bare_volumes
from tests.support.folders import put
from tests.support.work import calls_in

ADDRESSES = "", "/a", "/a/b", "/a/b/c", "/a.b", "/a0", "/é", "/e\u0301", "s3://a", "s3://a/b"


def create(store):
    store.volumes.create(
        StoredVolume(id=0, name="", address=f"/new/{len(store.volumes.layout().by_id)}")
    )


def look_below(store):
    assert [one.address for one in store.volumes.layout().below("/few")] == ["/few/a", "/few/b"]


@pytest.mark.parametrize("work", [create, look_below])
def test_other_volumes_add_no_work(catalog, work):
    bare_volumes.create(catalog, "/few/b", "/few/a")
    work(catalog._store)
    among_few = calls_in(work, catalog._store)
    bare_volumes.create(catalog, *(f"/many/{number}" for number in range(200)))
    work(catalog._store)
    assert calls_in(work, catalog._store) < among_few + 100


def test_a_status_opens_the_catalog_only_a_few_times(catalog, tmp_path, monkeypatch):
    put(tmp_path / "a", {f"{number}/file": str(number) for number in range(30)})
    catalog.load(*(tmp_path / "a").iterdir())
    (tmp_path / "a" / "20").rename(tmp_path / "away")
    opened, open_store = [], probing.open_store
    monkeypatch.setattr(probing, "open_store", lambda at: opened.append(at) or open_store(at))
    states = {one.name: one.state for one in catalog.health().volumes}
    assert states == {str(number): "online" for number in range(30)} | {"20": "offline"}
    assert len(opened) <= 8


def test_an_audit_does_not_wait_for_writers_once_for_each_volume(catalog, tmp_path, monkeypatch):
    put(tmp_path / "a", {f"{number}/file": str(number) for number in range(30)})
    catalog.load(*(tmp_path / "a").iterdir())
    db, turns = catalog._store.db, []
    writing = type(db).writing
    monkeypatch.setattr(type(db), "writing", lambda self: turns.append(1) or writing(self))
    assert catalog.audit(quick=True).counts == {"total": 30, "unchanged": 30}
    assert 0 < len(turns) < 30


@given(st.lists(st.tuples(st.integers(1, 6), st.sampled_from(ADDRESSES), st.integers(0, 2))))
def test_a_layout_that_grew_is_as_one_built_anew(changes):
    layout = Layout(())
    for id, address, seen in changes:
        before, held = layout, answers(layout)
        layout = layout.including(StoredVolume(id=id, name=str(id), address=address, seen=seen))
        assert answers(before) == held
    assert answers(layout) == answers(Layout(layout.by_name.values()))


def answers(layout):
    found = [(list(layout.holders(f"{at}/x")), layout.below(at)) for at in ADDRESSES]
    return dict(layout.by_id), dict(layout.by_name), found


@pytest.mark.parametrize(
    ("path", "holders"),
    [("/a/bc", ["/a/bc", "/a", ""]), ("/a/bcd", ["/a", ""]), ("/a/bc/d", ["/a/bc", "/a", ""])],
)
def test_a_path_is_held_by_the_folders_at_and_above_it(path, holders):
    assert list(FolderMap({one: one for one in ("", "/a", "/a/bc")}).holders(path)) == holders


def test_the_depth_of_a_path_adds_no_work():
    layout = Layout([StoredVolume(id=1, name="a", address="/a")])
    shallow, deep = (calls_in(layout.home, "/a" + "/d" * depth, {1}) for depth in (2, 1000))
    assert deep == shallow
