import pytest

from tests.support import samples
from tests.support.api import NO_SUCH_IDENT, NO_SUCH_UUID, fresh_content, fresh_number

# In the order of their UUIDs, which is not that of their text.
RELEASES = ["zaaaaaaaaaaaaaaaaaaaaaaaaa", "2aaaaaaaaaaaaaaaaaaaaaaaaa"]


def whole_content():
    row = samples.row(fresh_number())
    return {
        "size": -(2**63),
        **{name: row[f"{name}hex"] for name in ("md5", "sha1", "sha256")},
        "mimetype": "Application/PDF; x=1",
        "content_scope": "article",
        "urls": [{"url": "https://b.example/é'%s", "rel": "web"}, {"url": "a", "rel": "b"}] * 2,
        "release_ids": RELEASES,
        "extra": {"nested": [1, 1.5, None, "\0", 2**70]},
    }


def test_a_new_file_is_wip_and_cannot_be_looked_up_until_it_is_accepted(admin, stranger):
    content, editgroup = whole_content(), admin.open()
    sent = {**content, "release_ids": RELEASES[::-1], "ident": NO_SUCH_IDENT, "state": "deleted"}
    edit = admin.create(editgroup, {**sent, "edit_extra": {"source": "a scan"}})
    assert edit.keys() == {"edit_id", "ident", "editgroup_id", "revision", "extra"}
    assert (edit["editgroup_id"], edit["extra"]) == (editgroup, {"source": "a scan"})
    assert stranger.get(f"/file/edit/{edit['edit_id']}") == edit
    revision = {**content, "revision": edit["revision"]}
    file = {**revision, "ident": edit["ident"]}
    assert stranger.get(f"/file/{edit['ident']}") == {**file, "state": "wip"}
    assert stranger.get(f"/file/rev/{edit['revision']}") == revision
    lookups = [f"/file/lookup?{name}={content[name]}" for name in ("md5", "sha1", "sha256")]
    assert {stranger.refusal("GET", path) for path in lookups} == {"404 DatabaseRowNotFound"}

    admin.accept(editgroup)
    for path in *lookups, f"/file/{edit['ident'].upper()}?expand=releases&hide=x&other=1":
        assert stranger.get(path) == {**file, "state": "active"}


@pytest.mark.parametrize("content", [{}, {"size": None, "urls": None, "extra": None}])
def test_an_empty_file_still_has_its_lists(admin, content):
    edit = admin.create(admin.open(), content)
    named = {"ident": edit["ident"], "revision": edit["revision"], "state": "wip"}
    assert admin.get(f"/file/{edit['ident']}") == {**named, "urls": [], "release_ids": []}


def test_an_update_replaces_every_field_and_keeps_the_old_revision(admin):
    old = admin.new_file(**whole_content())
    edit = admin.apply(old["ident"], {"size": 7})
    assert edit["prev_revision"] == old["revision"] != edit["revision"]
    now = admin.get(f"/file/{old['ident']}")
    assert now.keys() == {"ident", "state", "revision", "size", "urls", "release_ids"}
    assert admin.get(f"/file/rev/{old['revision']}")["extra"] == old["extra"]
    assert admin.refusal("GET", f"/file/lookup?sha1={old['sha1']}") == "404 DatabaseRowNotFound"


def test_with_state_the_same_content_makes_a_revision_and_without_it_is_a_revert(admin):
    file = admin.new_file()
    assert admin.apply(file["ident"], {**file, "redirect": NO_SUCH_IDENT})["revision"] not in (
        None,
        file["revision"],
    )
    edit = admin.apply(file["ident"], {"revision": file["revision"], "md5": "ignored"})
    assert edit["revision"] == file["revision"]
    assert admin.get(f"/file/{file['ident']}") == file


def test_a_file_can_take_the_revision_of_another(admin):
    one, other = admin.new_file(), admin.new_file()
    admin.apply(one["ident"], {"revision": other["revision"]})
    assert admin.get(f"/file/{one['ident']}") == {**other, "ident": one["ident"]}
    found = admin.get(f"/file/lookup?sha1={other['sha1']}")
    assert found["ident"] == min(one["ident"], other["ident"])


def test_a_deleted_file_is_a_tombstone_that_a_revert_revives(admin):
    file = admin.new_file()
    path = f"/file/{file['ident']}"
    edit = admin.apply(file["ident"], None)
    assert (edit.get("revision"), edit["prev_revision"]) == (None, file["revision"])
    assert admin.get(path) == {"ident": file["ident"], "state": "deleted"}
    assert "prev_revision" not in admin.apply(file["ident"], {"revision": file["revision"]})
    assert admin.get(path) == admin.get(f"/file/lookup?sha1={file['sha1']}") == file


def test_a_redirect_shows_whatever_its_target_holds_now(admin):
    source, target = admin.new_file(), admin.new_file()
    path = f"/file/{source['ident']}"
    edit = admin.apply(source["ident"], {"redirect": target["ident"].upper(), "size": 1})
    assert (edit["redirect_ident"], edit["revision"]) == (target["ident"], target["revision"])
    assert edit["prev_revision"] == source["revision"]
    own = {"ident": source["ident"], "state": "redirect", "redirect": target["ident"]}
    assert admin.get(path) == {**target, **own}
    assert admin.get(f"/file/{target['ident']}/redirects") == [source["ident"]]
    assert admin.refusal("GET", f"/file/lookup?sha1={source['sha1']}") == "404 DatabaseRowNotFound"

    revision = admin.apply(target["ident"], {**target, "size": 2})["revision"]
    assert admin.get(path) == {**target, **own, "size": 2, "revision": revision}
    assert admin.get(f"/file/edit/{edit['edit_id']}") == edit
    assert admin.delete(admin.open(), source["ident"])["prev_revision"] == revision

    admin.apply(target["ident"], None)
    assert admin.get(path) == own
    assert "prev_revision" not in admin.apply(source["ident"], source)
    assert admin.get(f"/file/{target['ident']}/redirects") == []


def test_history_holds_the_accepted_edits_newest_first(admin):
    file = admin.new_file()
    path = f"/file/{file['ident']}/history"
    edits = [admin.apply(file["ident"], {"size": size}) for size in (1, 2)]
    admin.put(admin.open(), file["ident"], {"size": 3})
    history = admin.get(path)
    assert [entry["edit"] for entry in history[:2]] == edits[::-1]
    assert history[2]["edit"]["revision"] == file["revision"]
    assert history[0]["editgroup"]["editor"]["username"] == admin.name
    assert "edits" not in history[0]["editgroup"]
    assert history[0]["changelog_entry"].keys() == {"index", "editgroup_id", "timestamp"}
    assert history[0]["changelog_entry"]["index"] == admin.last_index()
    assert admin.get(f"{path}?limit=2") == history[:2]
    assert admin.get(f"{path}?limit=0") == []
    pages = [admin.get(f"{path}?limit=1&before_edit={one['edit']['edit_id']}") for one in history]
    assert pages == [history[1:2], history[2:], []]
    assert admin.get(f"{path}?limit=0") == []


def test_a_batch_is_created_and_accepted_whole_or_not_at_all(admin, editor):
    files = [fresh_content(edit_extra={"row": row}) for row in range(1500)]
    batch = {"editgroup": {"description": "Many.", "editor_id": editor.ident}, "entity_list": files}
    path, before = "/editgroup/auto/file/batch", admin.last_index()
    spoilt = {**batch, "entity_list": [*files, {"mimetype": ""}]}
    assert admin.refusal("POST", path, spoilt) == "400 ConstraintViolation"
    assert editor.refusal("POST", path, batch) == "403 InsufficientPrivileges"
    assert admin.last_index() == before
    assert admin.send("GET", f"/file/lookup?sha1={files[0]['sha1']}").status == 404

    editgroup = admin.call("POST", path, batch, 201)
    assert (editgroup["changelog_index"], editgroup["editor_id"]) == (before + 1, editor.ident)
    assert [edit["extra"]["row"] for edit in editgroup["edits"]["files"]] == list(range(1500))
    assert admin.get(f"/file/lookup?sha1={files[-1]['sha1']}")["state"] == "active"
    assert admin.call("POST", path, {**batch, "entity_list": []}, 201)["edits"]["files"] == []


def test_unknown_idents_have_empty_lists(stranger):
    for path in "file/{}/history", "file/{}/redirects", "editgroup/{}/annotations":
        assert stranger.get("/" + path.format(NO_SUCH_IDENT)) == []
    assert stranger.get(f"/editor/{NO_SUCH_IDENT}/annotations") == []


def test_bad_reads_are_refused_by_fatcats_names(stranger):
    expected = {
        f"/file/{NO_SUCH_IDENT}": "404 NotFound",
        f"/file/rev/{NO_SUCH_UUID}": "404 NotFound",
        f"/file/edit/{NO_SUCH_UUID}": "404 DatabaseRowNotFound",
        f"/editgroup/{NO_SUCH_IDENT}": "404 NotFound",
        "/file/short": "400 InvalidFatcatId",
        f"/file/{'b' * 26}": "400 InvalidFatcatId",
        "/file/a%0Ab": "400 InvalidFatcatId",
        "/file/%00%ff": "400 InvalidFatcatId",
        "/file/rev/1234": "400 MalformedUuid",
        "/file/lookup": "400 MissingOrMultipleExternalId",
        f"/file/lookup?md5={'a' * 32}&sha1={'a' * 40}": "400 MissingOrMultipleExternalId",
        f"/file/lookup?sha1={'A' * 40}": "400 MalformedChecksum",
        f"/file/lookup?sha1={'a' * 32}": "400 MalformedChecksum",
        "/file/lookup?sha256=": "400 MalformedChecksum",
        f"/file/{NO_SUCH_IDENT}/history?limit=-1": "400 ConstraintViolation",
        f"/file/{NO_SUCH_IDENT}/history?limit=many": "400 BadRequest",
    }
    assert {path: stranger.refusal("GET", path) for path in expected} == expected


def test_bad_content_is_refused_by_fatcats_names_and_leaves_no_edit(admin):
    editgroup, file = admin.open(), admin.new_file()
    cases = [
        ({"md5": "A" * 32}, "400 MalformedChecksum"),
        ({"sha1": ""}, "400 MalformedChecksum"),
        ({"release_ids": ["x"]}, "400 InvalidFatcatId"),
        ({"release_ids": [RELEASES[0], RELEASES[0].upper()]}, "400 ConstraintViolation"),
        ({"mimetype": ""}, "400 ConstraintViolation"),
        ({"content_scope": "a\0b"}, "400 ConstraintViolation"),
        ({"urls": [{"url": "", "rel": "web"}]}, "400 ConstraintViolation"),
        ({"urls": [{"url": "a"}]}, "400 BadRequest"),
        ({"mimetype": "é" * 501}, "400 BadRequest"),
        ({"size": 2**63}, "400 BadRequest"),
        ({"size": "1"}, "400 BadRequest"),
        ({"size": True}, "400 BadRequest"),
    ]
    for body, expected in cases:
        for method, path in ("POST", "file"), ("PUT", f"file/{file['ident']}"):
            assert admin.refusal(method, f"/editgroup/{editgroup}/{path}", body) == expected, body
    assert admin.get(f"/editgroup/{editgroup}")["edits"]["files"] == []


def test_edits_that_a_files_state_forbids_are_refused(admin):
    active, target, merged, deleted = (admin.new_file() for _ in range(4))
    admin.apply(merged["ident"], {"redirect": target["ident"]})
    admin.apply(deleted["ident"], None)
    wip = admin.create(admin.open(), {})
    path = f"/editgroup/{admin.open()}/file"

    def put(file, body, saying=""):
        return admin.refusal("PUT", f"{path}/{file['ident']}", body, saying)

    assert put(active, {"redirect": active["ident"].upper()}, "itself") == "400 BadRequest"
    assert put(merged, {"redirect": target["ident"]}, "already") == "400 BadRequest"
    assert put(active, {"redirect": wip["ident"]}, "WIP") == "400 BadRequest"
    assert put(active, {"redirect": NO_SUCH_IDENT}) == "404 DatabaseRowNotFound"
    assert put(active, {"revision": active["revision"]}, "current") == "400 BadRequest"
    assert put(active, {"revision": NO_SUCH_UUID}) == "400 ConstraintViolation"
    assert put(active, {"revision": "1"}) == "400 MalformedUuid"
    assert put({"ident": NO_SUCH_IDENT}, {}) == "404 DatabaseRowNotFound"
    redirect = {"redirect": target["ident"]}
    assert admin.refusal("POST", path, redirect, "redirect") == "400 BadRequest"
    for file in wip, deleted:
        refusal = admin.refusal("DELETE", f"{path}/{file['ident']}")
        assert refusal == "400 InvalidEntityStateTransform"
    assert admin.refusal("DELETE", f"{path}/{NO_SUCH_IDENT}") == "404 DatabaseRowNotFound"


def test_a_wip_file_that_another_editgroup_makes_active_is_not_created_again(admin):
    first = admin.open()
    ident = admin.create(first, fresh_content())["ident"]
    content = fresh_content()
    assert "prev_revision" not in admin.apply(ident, content)
    assert admin.get(f"/file/lookup?sha1={content['sha1']}")["ident"] == ident
    assert admin.refusal("POST", f"/editgroup/{first}/accept") == "409 EditConflict"
