"""The `file:` and `s3:` URLs of a file follow from its locations."""

from random import Random

import pytest

from filemend import JobOptions, Observation
from filemend._catalog.editing import signed_in
from filemend._model.location import LocationFilter
from filemend._rules.location_urls import path_of, shown_urls, url_of
from tests.support.bare_volumes import create, move
from tests.support.catalogs import digest, entry, ident, outcomes
from tests.support.folders import put
from tests.support.server import reading

X = digest("x")


def urls(catalog, key=X):
    return [one.url for one in catalog.get(key).urls]


def contents(catalog):
    return " ".join(text for (text,) in catalog._store.db.rows("SELECT fields FROM content"))


def faults(catalog):
    return list(catalog._store.faults(lambda event: None))


def listed(path, seed="x"):
    return Observation(sha1=digest(seed), urls=(url_of(path),))


@pytest.mark.parametrize(
    "url",
    ["file:///a%20b/%FF", "file:///D:/a", "file://nas/share/a:b", "s3://b/c%3F:d", "file:///"],
)
def test_a_location_gives_the_url_that_names_it(url):
    assert url_of(path_of(url)).url == url


def test_the_urls_of_very_many_locations_leave_a_dump_loadable():
    assert len(shown_urls((), [(f"/{n}", True) for n in range(50_001)])) == 50_000
    assert len(shown_urls((), [(f"/{n:04000}", True) for n in range(3000)])) < 2100


def test_a_move_shows_the_new_address_everywhere_at_once(sample):
    catalog = sample.catalog
    catalog.load(put(sample.folder / "drive", {"a b": "x"}))
    catalog.set("content_scope=issue", all=True)
    assert "file:" not in contents(catalog)

    move(catalog, "drive", "/nas")

    assert urls(catalog) == ["file:///nas/a%20b"]
    assert [one["urls"] for one in sample.contents().values()] == [
        [{"url": "file:///nas/a%20b", "rel": "file"}]
    ]
    counts = {"url~/nas/": 1, "url=file:///nas/a%20b": 1, "url~drive": 0, "missing:urls": 0}
    assert {one: catalog.status(where=[one]).files for one in counts} == counts
    newest, first = catalog.history(X)
    assert (list(newest.diff), first.after.urls) == (["content_scope"], catalog.get(X).urls)
    assert faults(catalog) == []


def test_a_dump_comes_out_as_it_went_in_and_still_follows_a_move(sample):
    catalog = sample.catalog
    catalog.load(put(sample.folder / "drive", {"other": "x"}))
    drive = f"{sample.folder}/drive"
    given = [
        (f"file://{drive}/b", "file"),
        ("https://a.org/", "web"),
        (f"file://localhost{drive}/a", "mine"),
        (f"file://{drive}/b", "file"),
        ("s3://bucket/key", "repository"),
    ]
    sample.load(entry(1, *given))
    assert [(one.url, one.rel) for one in sample.file(1).urls] == given

    move(catalog, "drive", "/nas")
    assert sample.urls(1) == ["https://a.org/", "s3://bucket/key", "file:///nas/b", "file:///nas/a"]
    catalog.set("urls=https://a.org/ s3://bucket/key", where=[f"ident={ident(1)}"])
    move(catalog, "drive", drive)
    assert sample.urls(1) == ["https://a.org/", "s3://bucket/key"]
    assert [one.path for one in catalog.locations(ident(1))] == ["s3://bucket/key"]


def test_setting_only_web_urls_keeps_the_locations(sample):
    catalog, drive = sample.catalog, put(sample.folder / "drive", {"a": "x"})
    catalog.load(drive)
    for url in "https://a.org/", "https://b.org/":
        assert catalog.set(f"urls={url}", all=True).changes == {"urls": 1}
        assert urls(catalog) == [url, f"file://{drive}/a"]
    assert catalog.set("urls=https://b.org/", all=True).edits == 0
    assert catalog.audit().counts["intact"] == 1


def test_a_backfill_leaks_no_path_until_the_folder_is_loaded(sample):
    catalog, drive = sample.catalog, put(sample.folder / "drive", {"a": "x"})
    sample.load(entry(1, "https://a.org/", sha1=X))
    catalog.backfill(drive)
    assert (urls(catalog), len(catalog.locations(X))) == (["https://a.org/"], 1)

    job = catalog.load(drive)
    assert urls(catalog) == ["https://a.org/", f"file://{drive}/a"]
    assert (len(catalog.locations(X)), catalog.load(drive).edits) == (1, 0)
    catalog.undo(job.id)
    assert (urls(catalog), len(catalog.locations(X))) == (["https://a.org/"], 1)
    assert faults(catalog) == []


def test_two_volumes_at_one_address_show_one_url_and_are_undone_apart(sample):
    catalog = sample.catalog
    catalog.load([Observation(sha1=X)])
    create(catalog, "/usb", "/twin")
    first, _ = (catalog.load([listed(path)]) for path in ("/usb/a", "/twin/a"))
    move(catalog, "twin", "/usb")
    assert urls(catalog) == ["file:///usb/a"]

    assert outcomes(catalog.undo(first.id)) == {"update": 1}
    assert [one.volume for one in catalog.locations(X)] == ["twin"]
    assert (urls(catalog), faults(catalog)) == (["file:///usb/a"], [])


def test_a_load_is_undone_although_a_later_one_gave_the_file_another_url(sample):
    catalog = sample.catalog
    jobs = [catalog.load(put(sample.folder / name, {"x": "x"})) for name in "abc"]
    assert outcomes(catalog.undo(jobs[1].id)) == {"update": 1}
    assert urls(catalog) == [f"file://{sample.folder}/{name}/x" for name in "ac"]


def test_a_waiting_edit_shows_its_url_only_in_its_own_diff(sample):
    catalog = sample.catalog
    catalog.load(put(sample.folder / "a", {"x": "x"}))
    job = catalog.load(put(sample.folder / "b", {"x": "x"}), options=JobOptions(submit=True))
    (change,) = catalog.changes(job.id)
    assert [len(some) for some in (catalog.get(X).urls, *change.diff["urls"])] == [1, 1, 2]
    catalog.accept(job.id)
    assert catalog.get(X).urls == change.after.urls


def test_sending_back_what_was_shown_changes_nothing(sample):
    catalog = sample.catalog
    catalog.load(put(sample.folder / "drive", {"a": "x", "b": "x"}))
    move(catalog, "drive", "/nas")
    file, held = catalog.get(X), catalog._store.locations.of_files([1])[1]
    catalog.add_editor("boss", admin=True)
    token = catalog.issue_token("boss")
    with reading(sample.location) as reader, signed_in(reader, token) as editing:
        editgroup = editing.open_editgroup(None, None)
        editing.update_file(editgroup, file.ident, file, None)
        editing.accept_editgroup(editgroup)
    change = catalog.history(X)[0]
    assert (change.diff, change.added_locations, change.removed_locations) == ({}, (), ())
    (now,) = catalog._store.locations.select(LocationFilter())
    assert [one.number for one in now] == [one.number for one in held]


class World:
    """Files as sets of web URLs and of (volume, name), beside a catalog that has them too."""

    def __init__(self, sample, random):
        self.sample, self.catalog, self.random = sample, sample.catalog, random
        self.addresses = {one.name: one.address for one in create(self.catalog, "/p", "/q")}
        # The first two share a SHA-1.
        sample.load(entry(1), entry(2, sha1=digest(1)), entry(3), entry(4))
        self.files = {number: frozenset() for number in (1, 2, 3, 4)}
        self.done, self.count = [], 0

    def url(self, place):
        if isinstance(place, str):
            return place
        return f"file://{self.addresses.get(place[0], '/loose')}/{place[1]}"

    def fresh(self):
        self.count += 1
        return self.count

    def changed(self, job, files):
        if job.edits:
            self.done.append((job.id, self.files))
        self.files = {n: some for n, some in (self.files | files).items() if some is not None}

    def load(self):
        number = self.random.choice([3, 4] if 2 in self.files else list(self.files))
        place = self.random.choice(list(self.addresses)), self.fresh()
        job = self.catalog.load([listed(path_of(self.url(place)), number)])
        self.changed(job, {number: self.files[number] | {place}})

    def edit(self):
        number = self.random.choice(list(self.files))
        places = [one for one in sorted(self.files[number], key=str) if self.random.random() < 0.8]
        places += self.random.sample([f"https://a.org/{self.fresh()}", (None, self.fresh())], 1)
        if all(isinstance(one, str) for one in places):
            places.append((None, self.fresh()))
        self.random.shuffle(places)
        wanted = list(map(self.url, places))
        job = self.catalog.set(f"urls={' '.join(wanted)}", where=[f"ident={ident(number)}"])
        assert self.sample.urls(number) == wanted
        self.changed(job, {number: frozenset(places)})

    def merge(self):
        merged = {1: self.files[1] | self.files.get(2, frozenset()), 2: None}
        self.changed(self.catalog.clean_duplicates(), merged)

    def move(self):
        name = self.random.choice(list(self.addresses))
        self.addresses[name] = self.random.choice([f"/{name}", f"/{name}{self.fresh()}"])
        move(self.catalog, name, self.addresses[name])

    def undo(self):
        if self.done:
            job, self.files = self.done.pop()
            assert set(outcomes(self.catalog.undo(job))) == {"update"}

    def check(self):
        for number, places in self.files.items():
            wanted = sorted(map(self.url, places))
            held = sorted(f"file://{one.path}" for one in self.catalog.locations(ident(number)))
            assert sorted(self.sample.urls(number)) == wanted
            assert held == [url for url in wanted if url.startswith("file:")]


@pytest.mark.parametrize("seed", range(3))
def test_urls_stay_those_of_a_simple_model(sample, seed):
    random = Random(seed)
    world = World(sample, random)
    steps = [world.load, world.edit, world.move, world.undo] * 3 + [world.merge]
    for _ in range(50):
        random.choice(steps)()
        world.check()
    assert faults(sample.catalog) == []
