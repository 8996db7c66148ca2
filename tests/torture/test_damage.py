"""With one invariant broken at a time, `verify` fails and says where."""

from contextlib import closing, suppress

import pytest

from filemend import Catalog, CatalogError, JobOptions
from filemend._store.backends import open_store
from filemend._store.sql import lookup_index
from tests.support.folders import put
from tests.support.samples import dumped, ident, row, write_jsonl
from tests.torture.victim import Victim

_TWINS = [{"url": f"{scheme}://a.example/", "rel": "web"} for scheme in ("http", "https")]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Files 1 to 7 are loaded by the edits of those numbers, in the order below.

    Edit 8 completes file 1. Edits 9 and 10 merge files 2 and 3. Edit 11, of file 4, waits for
    review, and so does edit 12, which proposes file 8.
    """
    folder = tmp_path_factory.mktemp("sound")
    bare = {"sha1": None, "md5": row(5)["md5hex"], "sha256": row(5)["sha256hex"]}
    files = [
        dumped(1),
        dumped(2, size=5),
        dumped(3, sha1=dumped(2)["sha1"]),
        dumped(4),
        dumped(5, **bare),
        dumped(6, urls=_TWINS),
        dumped(7),
    ]
    path, for_review = folder / "input", JobOptions(submit=True)
    with Catalog(folder / "catalog.db", create=True) as catalog:
        for file in files:
            catalog.load(write_jsonl(path, [file]))
        catalog.import_(write_jsonl(path, [row(1), row(99)]))
        catalog.clean_duplicates()
        catalog.import_(write_jsonl(path, [row(4)]), options=for_review)
        catalog.load(write_jsonl(path, [dumped(8)]), options=for_review)
        catalog.issue_token(catalog.editors()[0].name)
        assert catalog.verify() == []
    return folder / "catalog.db"


def _without_key(kind, value, file):
    return f"DELETE FROM lookup_{kind} WHERE key = {lookup_index.stem_of(value) + file}"


_UNSETTLED = "INSERT INTO unsettled VALUES (1, '{}', 0, 0, (SELECT {} FROM catalog))"

# The statements that do the damage, and what the report must name.
_DAMAGE = {
    "a second salt": ("INSERT INTO catalog SELECT * FROM catalog", "salt"),
    "a file without a head": ("UPDATE file SET head = NULL WHERE id = 7", ident(7)),
    "another file's head": ("UPDATE file SET head = 6 WHERE id = 7", ident(7)),
    "a head that is not accepted": ("UPDATE file SET head = 11 WHERE id = 4", ident(4)),
    "a head that has fallen behind": ("UPDATE file SET head = 1 WHERE id = 1", ident(1)),
    "another file's draft": ("UPDATE file SET draft = 7 WHERE id = 8", ident(8)),
    "a lost file": ("DELETE FROM file WHERE id = 7", "file row 7"),
    "a malformed ident": ("UPDATE file SET ident = 'x' WHERE id = 7", "file row 7"),
    "one ident twice": (
        f"UPDATE file SET ident = '{ident(6)}' WHERE id = 7;"
        f"INSERT INTO lookup_ident VALUES ({lookup_index.stem_of(ident(6)) + 7})",
        ident(6),
    ),
    "a lost edit": ("DELETE FROM edit WHERE id = 1", "edit row 1"),
    "a cut history": ("UPDATE edit SET prev = NULL WHERE id = 8", ident(1)),
    "a history in a circle": ("UPDATE edit SET prev = 8 WHERE id = 1", "edit row 1"),
    "another file's history": ("UPDATE edit SET prev = 7 WHERE id = 8", "edit row 8"),
    "wrong changed fields": ("UPDATE edit SET changed = 1 WHERE id = 8", "edit row 8"),
    "wrong gaps": ("UPDATE edit SET gaps = 0 WHERE id = 7", "edit row 7"),
    "wrong gaps in a proposal": ("UPDATE edit SET gaps = 3 WHERE id = 11", "edit row 11"),
    "a short digest": ("UPDATE edit SET sha256 = md5 WHERE id = 8", "edit row 8"),
    "another md5": ("UPDATE edit SET md5 = substr(sha256, 1, 16) WHERE id = 8", ident(1)),
    "a malformed revision": ("UPDATE edit SET revision = 'x' WHERE id = 7", "edit row 7"),
    "lost content": ("DELETE FROM content WHERE id = 7", "edit row 7"),
    "unreadable content": ("UPDATE content SET fields = '{' WHERE id = 7", "content row 7"),
    "an unreadable proposal": ("UPDATE content SET fields = '[]' WHERE id = 12", "content row 12"),
    "a malformed sha1": ("UPDATE content SET sha1 = 'X' WHERE id = 3", "content row 3"),
    "a lost type": ("DELETE FROM mimetype", "edit row 1"),
    "lost evidence": ("DELETE FROM origin WHERE id = 1", "edit row 1"),
    "unreadable evidence": ("UPDATE origin SET evidence = '{' WHERE id = 1", "origin row 1"),
    "a redirect to itself": ("UPDATE edit SET redirect = 3 WHERE id = 10", ident(3)),
    "a redirect to nothing": ("UPDATE edit SET redirect = 99 WHERE id = 10", "edit row 10"),
    "a redirect with content": ("UPDATE edit SET redirect = 6 WHERE id = 7", "edit row 7"),
    "a lost span": ("DELETE FROM span WHERE first_edit = 7", "edit row 7"),
    "a span too long": ("UPDATE span SET last_edit = 8 WHERE first_edit = 7", "edit rows 7 to 8"),
    "a span that hides a field": ("UPDATE span SET changed = 1 WHERE first_edit = 8", "edit row 8"),
    "a lost editgroup": ("DELETE FROM editgroup WHERE id = 7", "editgroup row 7"),
    "a lost editor": ("UPDATE editgroup SET editor = 9 WHERE id = 7", "editgroup row 7"),
    "an unreadable editgroup": ("UPDATE editgroup SET extra = '{' WHERE id = 7", "editgroup row 7"),
    "accepted and rejected": ("UPDATE editgroup SET rejected = accepted WHERE id = 7", "row 7"),
    "accepted but not logged": (
        "UPDATE editgroup SET changelog_index = NULL WHERE id = 9",
        "row 9",
    ),
    "a gap in the changelog": (
        "UPDATE editgroup SET changelog_index = 11 WHERE id = 9",
        "entry 11",
    ),
    "a changelog out of order": (
        "UPDATE editgroup SET changelog_index = 99 WHERE id = 1;"
        "UPDATE editgroup SET changelog_index = 1 WHERE id = 8;"
        "UPDATE editgroup SET changelog_index = 8 WHERE id = 1",
        "edit row 8",
    ),
    "a wrong tally": ("UPDATE tally SET files = files + 1 WHERE gaps = 0", "application/pdf"),
    "a lost recipe": ("DELETE FROM recipe WHERE job = 8", "job 8"),
    "an unreadable recipe": ("UPDATE recipe SET recipe = '{' WHERE job = 8", "job 8"),
    "an unreadable report": ("UPDATE job SET report = '{}' WHERE id = 8", "job 8"),
    "an unreadable checkpoint": ("UPDATE job SET checkpoint = '[]' WHERE id = 8", "job 8"),
    "a job in two states": ("UPDATE job SET state = 'rejected' WHERE id = 8", "job 8"),
    "a job at two steps": ("UPDATE job SET step = 0 WHERE id = 8", "job 8"),
    "a job that undoes another": ("UPDATE job SET undoes = '1' WHERE id = 8", "job 8"),
    "another job's editgroup": ("UPDATE editgroup SET job = 7 WHERE id = 8", "job 8"),
    "outcomes that do not add up": (
        """UPDATE job SET report = replace(report, '"total"', '"other"') WHERE id = 8""",
        "job 8",
    ),
    "an attempt at no file": ("INSERT INTO attempt VALUES (99, 'a', 'b', 8)", "file row 99"),
    "a lost ident key": (_without_key("ident", ident(7), 7), ident(7)),
    "a lost ident key of a draft": (_without_key("ident", ident(8), 8), ident(8)),
    "a lost sha1 key": (_without_key("sha1", row(7)["sha1hex"], 7), ident(7)),
    "a lost md5 key": (_without_key("md5", row(1)["md5hex"], 1), ident(1)),
    "a lost md5 key of a proposal": (_without_key("md5", row(4)["md5hex"], 4), ident(4)),
    "a lost sha256 key": (_without_key("sha256", row(1)["sha256hex"], 1), ident(1)),
    "one lost key of a file without a sha1": (_without_key("bare", row(5)["md5hex"], 5), ident(5)),
    "a lost revision key": (_without_key("revision", dumped(1)["revision"], 1), ident(1)),
    "lost keys of URLs": ("DELETE FROM search_url", "searched for by each url"),
    "lost keys of words": ("DELETE FROM search_word", "searched for by"),
    "a block of keys out of place": (
        "INSERT INTO search_url SELECT 1, salt FROM catalog",
        "search_url row 1",
    ),
    "unreadable unsettled keys": (
        _UNSETTLED.format("md5", "substr(salt, 1, 5)"),
        "unsettled row 1",
    ),
    "unsettled keys of no kind": (_UNSETTLED.format("crc", "salt"), "unsettled row 1"),
    "a lost table": ("DROP TABLE tally", "tally"),
}


class _UndoError(Exception):
    """Rolls the damage back."""


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """One volume with two folders and a location in each, which one audit has found intact."""
    folder = tmp_path_factory.mktemp("audited")
    with Catalog(folder / "catalog.db", create=True) as catalog:
        catalog.load(put(folder / "drive", {"one/a": "a", "two/b": "b"}))
        catalog.audit()
    return folder / "catalog.db"


def _volume_with(field):
    return f"""UPDATE volume SET volume = '{{"address" : "/a", {field}}}'"""


_SALT = "(SELECT salt FROM catalog)"
_PLACE_DAMAGE = {
    "an unreadable volume": ("UPDATE volume SET volume = '{}'", "volume row 1"),
    "a volume within itself": (_volume_with('"within" : 1'), "volume row 1"),
    "a volume within none": (_volume_with('"within" : 9'), "volume row 1"),
    "a move by no job": (_volume_with('"epoch" : 9'), "volume row 1"),
    "a retirement by no job": (_volume_with('"retired" : 9'), "volume row 1"),
    "an unreadable change": ("INSERT INTO volume_change VALUES (1, 1, '{', '{}')", "of job 1"),
    "an unreadable root": ("UPDATE root SET root = '{}'", "root row 1"),
    "a folder in no volume": ("UPDATE folder SET volume = 9 WHERE id = 1", "folder row 1"),
    "a folder's wrong hash": ("UPDATE folder SET path_hash = 0 WHERE id = 1", "folder row 1"),
    "a folder's wrong key": (
        f"UPDATE folder SET path = sort_key, sort_key = {_SALT} WHERE id = 1",
        "folder row 1",
    ),
    "one folder twice": (
        "INSERT INTO folder (id, volume, sort_key, path_hash) "
        "SELECT 9, volume, sort_key, path_hash FROM folder WHERE id = 1",
        "folder rows 1 and 9",
    ),
    "a lost folder": ("UPDATE location SET folder = 9 WHERE id = 1", "location row 1"),
    "another volume": ("UPDATE location SET volume = 0 WHERE id = 1", "location row 1"),
    "no name": ("UPDATE location SET sort_key = NULL WHERE id = 1", "location row 1"),
    "a name's wrong hash": ("UPDATE location SET name_hash = 0 WHERE id = 1", "location row 1"),
    "an id without a hash": (f"UPDATE location SET owner_id = {_SALT}", "location row 1"),
    "an epoch of no job": ("UPDATE location SET epoch = 9 WHERE id = 1", "location row 1"),
    "checks of no audit": ("UPDATE intact_run SET audit = 9", "intact checks 1"),
    "checks of no location": ("UPDATE intact_run SET block = 1", "intact checks 1"),
    "cut checks": ("UPDATE intact_run SET locations = substr(locations, 1, 1)", "intact checks 1"),
}


@pytest.mark.parametrize("fixture", ["sound", "audited"])
def test_verify_names_each_broken_invariant(back_end, fixture, request, did):
    missed, damage = {}, _DAMAGE if fixture == "sound" else _PLACE_DAMAGE
    with Catalog(back_end.site(request.getfixturevalue(fixture)).location) as catalog:
        db = catalog._store.db
        for name, (statements, place) in damage.items():
            with suppress(_UndoError), catalog._store.writing():
                for statement in statements.split(";"):
                    db.run(statement)
                faults = catalog.verify()
                if not any(place in fault for fault in faults):
                    missed[name] = faults
                raise _UndoError
        assert catalog.verify() == []
    assert missed == {}
    did("catalogs damaged on purpose", back_end.name, len(damage))


def test_the_command_fails_on_damage(back_end, sound):
    site = back_end.site(sound)
    with closing(open_store(site.location)) as store:
        store.db.run(_DAMAGE["a lost sha1 key"][0])
    assert ident(7) in Victim(site, "verify").end(1).stdout


def test_no_lost_page_of_a_sqlite_file_goes_unnoticed(sound, tmp_path, chance, did):
    data = sound.read_bytes()
    page = int.from_bytes(data[16:18])
    for start in range(0, len(data), page):
        noise = chance.choice([bytes(page), chance.randbytes(page), None])
        path = tmp_path / f"{start}.db"
        path.write_bytes(data[:start] + (noise + data[start + page :] if noise else b""))
        try:
            with Catalog(path) as catalog:
                faults = catalog.verify()
        except CatalogError as error:
            faults = [str(error)]
        assert faults, f"the page at byte {start}"
    did("catalogs damaged on purpose", "sqlite, by a lost page", len(data) // page)
