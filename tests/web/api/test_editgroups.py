from urllib.parse import quote

from tests.support.api import NO_SUCH_IDENT, NO_SUCH_UUID, fresh_content

OTHER_ENTITIES = "containers", "creators", "filesets", "webcaptures", "releases", "works"


def idents(editgroups):
    return [editgroup["editgroup_id"] for editgroup in editgroups]


def test_an_editgroup_is_opened_described_submitted_and_accepted(admin, editor, stranger):
    said = {"description": "<b>Mend</b> 100% 'of' it", "extra": {"agent": "a script"}}
    opened = editor.call("POST", "/editgroup", said, 201)
    ident = opened["editgroup_id"]
    path, named = f"/editgroup/{ident}", {"editgroup_id": ident}
    assert opened == {**named, **said, "editor_id": editor.ident, "created": opened["created"]}
    edit = editor.create(ident, fresh_content())
    assert stranger.get(path) == {
        **opened,
        "editor": stranger.get(f"/editor/{editor.ident}"),
        "edits": {"files": [edit], **{name: [] for name in OTHER_ENTITIES}},
    }

    submitted = editor.submit(ident)
    assert submitted == {**opened, "submitted": submitted["submitted"]}
    assert editor.submit(ident, False) == opened
    described = editor.call("PUT", path, {**named, "description": "Better."})
    assert (described["description"], described.get("extra")) == ("Better.", None)

    assert admin.accept(ident).keys() == {"success", "message"}
    assert stranger.get(path)["changelog_index"] == stranger.last_index()


def test_an_accepted_editgroup_is_closed(admin):
    file, ident = admin.new_file(), admin.open()
    edit = admin.create(ident, {})
    admin.accept(ident)
    for method, rest, body in [
        ("POST", "/accept", None),
        ("POST", "/file", {}),
        ("PUT", f"/file/{file['ident']}", {}),
        ("DELETE", f"/file/{file['ident']}", None),
        ("DELETE", f"/file/edit/{edit['edit_id']}", None),
        ("PUT", "", {"editgroup_id": ident}),
        ("PUT", "?submit=true", {"editgroup_id": ident}),
    ]:
        refusal = admin.refusal(method, f"/editgroup/{ident}{rest}", body, "accepted")
        assert refusal == "400 EditgroupAlreadyAccepted"


def test_a_file_is_edited_once_in_an_editgroup_unless_that_edit_is_removed(admin):
    file, ident = admin.new_file(), admin.open()
    path = f"/editgroup/{ident}/file"
    first, created = admin.put(ident, file["ident"], {"size": 1}), admin.create(ident, {})
    for method, edit in ("PUT", first), ("DELETE", first), ("PUT", created):
        assert admin.refusal(method, f"{path}/{edit['ident']}", {}) == "400 ConstraintViolation"
    elsewhere = f"/editgroup/{admin.open()}/file/edit/{first['edit_id']}"
    assert admin.refusal("DELETE", elsewhere) == "400 BadRequest"

    for edit in first, created:
        assert admin.call("DELETE", f"{path}/edit/{edit['edit_id']}")["success"]
    for edit_id in first["edit_id"], NO_SUCH_UUID:
        assert admin.refusal("DELETE", f"{path}/edit/{edit_id}") == "404 DatabaseRowNotFound"
        assert admin.refusal("GET", f"/file/edit/{edit_id}") == "404 DatabaseRowNotFound"
    second = admin.put(ident, file["ident"], {"size": 2})
    admin.accept(ident)
    assert admin.get(f"/editgroup/{ident}")["edits"]["files"] == [second]
    assert admin.get(f"/file/{file['ident']}")["size"] == 2
    assert admin.get(f"/file/{created['ident']}")["state"] == "wip"


def test_an_editgroup_with_a_stale_edit_applies_nothing_until_that_is_removed(admin):
    calm, busy, ident = admin.new_file(), admin.new_file(), admin.open()
    admin.put(ident, calm["ident"], {"size": 1})
    stale = admin.put(ident, busy["ident"], {"size": 1})
    # Even a file that is back at the revision that was read has been edited since.
    admin.apply(busy["ident"], {"size": 2})
    admin.apply(busy["ident"], {"revision": busy["revision"]})
    before = admin.last_index()
    refusal = admin.refusal("POST", f"/editgroup/{ident}/accept", saying=busy["ident"])
    assert refusal == "409 EditConflict"
    assert (admin.get(f"/file/{calm['ident']}"), admin.last_index()) == (calm, before)

    admin.call("DELETE", f"/editgroup/{ident}/file/edit/{stale['edit_id']}")
    admin.accept(ident)
    assert admin.get(f"/file/{calm['ident']}")["size"] == 1


def test_redirects_form_no_chain_or_cycle(admin):
    def redirecting(*pairs):
        editgroup = admin.open()
        for source, target in pairs:
            admin.put(editgroup, source, {"redirect": target})
        return f"/editgroup/{editgroup}/accept"

    a, b, c = (admin.new_file()["ident"] for _ in range(3))
    for pairs in [(a, b), (b, c)], [(a, b), (b, a)]:
        assert admin.refusal("POST", redirecting(*pairs), saying="chain") == "400 BadRequest"
    assert {admin.get(f"/file/{one}")["state"] for one in (a, b, c)} == {"active"}

    admin.call("POST", redirecting((a, b)))
    for pair in (c, a), (b, c), (b, a):
        assert admin.refusal("POST", redirecting(pair), saying="chain") == "400 BadRequest"
    admin.call("POST", redirecting((a, c), (b, c)))
    assert admin.get(f"/file/{c}/redirects") == sorted([a, b])


def test_bad_editgroups_are_refused_by_fatcats_names(admin, editor):
    own, unknown = f"/editgroup/{editor.open()}", f"/editgroup/{NO_SUCH_IDENT}"
    named = {"editgroup_id": NO_SUCH_IDENT}
    cases = [
        (editor, "POST", "/editgroup", {"description": ""}, "400 ConstraintViolation"),
        (editor, "POST", "/editgroup", {"description": "\0"}, "400 ConstraintViolation"),
        (admin, "POST", "/editgroup", {"editor_id": NO_SUCH_IDENT}, "400 ConstraintViolation"),
        (admin, "POST", "/editgroup", {"editor_id": "x"}, "400 InvalidFatcatId"),
        (editor, "PUT", own, {}, "400 BadRequest"),
        (editor, "PUT", own, named, "400 BadRequest"),
        (editor, "PUT", f"{unknown}?submit=perhaps", named, "400 BadRequest"),
        (editor, "PUT", unknown, named, "404 NotFound"),
        (editor, "POST", f"{unknown}/file", {}, "404 NotFound"),
        (admin, "POST", f"{unknown}/file", {}, "400 ConstraintViolation"),
        (admin, "POST", f"{unknown}/accept", None, "400 ConstraintViolation"),
        (editor, "POST", f"{unknown}/annotation", {}, "400 ConstraintViolation"),
        (editor, "POST", f"{own}/annotation", {"comment_markdown": ""}, "400 ConstraintViolation"),
        (admin, "POST", f"{own}/annotation", {"editor_id": editor.ident}, "400 BadRequest"),
        (editor, "GET", "/editgroup/reviewable?since=yesterday", None, "400 BadRequest"),
    ]
    for client, method, path, body, expected in cases:
        assert client.refusal(method, path, body) == expected, (path, body)


def test_reviewable_editgroups_are_the_submitted_ones_that_are_still_open(admin, editor):
    first, second, third, accepted, _ = (editor.open() for _ in range(5))
    times = {one: editor.submit(one)["submitted"] for one in (accepted, third, first, second)}
    admin.accept(accepted)
    path = "/editgroup/reviewable"
    newest = admin.get(f"{path}?limit=3")
    assert idents(newest) == [third, second, first]
    assert not {"editor", "edits"} & newest[0].keys()
    assert admin.get(f"{path}?expand=x,editors")[0]["editor"]["username"] == editor.name
    assert idents(admin.get(f"{path}?since={times[third]}")) == [first, second]
    before = f"{path}?before={times[second]}&limit=2"
    assert idents(admin.get(before)) == [first, third]
    assert idents(admin.get(f"{before}&since={times[first]}")) == [first, third]


def test_an_editors_editgroups_are_paged_by_time(served, admin):
    own = served.new_client()
    opened = [own.call("POST", "/editgroup", {}, 201) for _ in range(3)]
    admin.accept(opened[0]["editgroup_id"])
    path = f"/editor/{own.ident}/editgroups"
    listed = own.get(path)
    assert idents(listed) == idents(opened)[::-1]
    assert all("editor" in one and "edits" not in one for one in listed)
    assert idents(own.get(f"{path}?since={opened[0]['created']}")) == idents(opened[1:])
    with_offset = opened[2]["created"].replace("Z", "+00:00")
    for time in with_offset, quote(with_offset), with_offset[:-6]:
        assert idents(own.get(f"{path}?before={time}&limit=1")) == idents(opened[1:2])
    assert own.get(f"{path}?before=0001-01-02T00:00:00Z") == []


def test_any_editor_annotates_any_editgroup(served, admin):
    critic, ident = served.new_client(), admin.open()
    path = f"/editgroup/{ident}/annotation"
    first = critic.call("POST", path, {"comment_markdown": "*Why?*", "extra": {"n": 1}}, 201)
    assert (first["editgroup_id"], first["editor_id"]) == (ident, critic.ident)
    assert (first["comment_markdown"], first["extra"]) == ("*Why?*", {"n": 1})
    admin.accept(ident)
    second = critic.call("POST", path, {"editor_id": critic.ident}, 201)
    assert admin.get(f"{path}s") == [second, first]
    assert admin.get(f"{path}s?expand=editors")[0]["editor"]["username"] == critic.name
    by_critic = f"/editor/{critic.ident}/annotations"
    assert admin.get(by_critic) == [second, first]
    assert admin.get(f"{by_critic}?since={first['created']}") == [second]
    assert admin.get(f"{by_critic}?before={second['created']}") == [first]


def test_the_changelog_is_read_from_its_end_or_followed_from_an_index(admin, stranger):
    start = stranger.last_index()
    opened = [admin.open() for _ in range(3)]
    edit = admin.create(opened[0], {})
    for ident in reversed(opened):
        admin.accept(ident)
    newest = stranger.get("/changelog?limit=3")
    assert idents(newest) == opened
    assert [entry["index"] for entry in newest] == [start + 3, start + 2, start + 1]
    assert newest[0]["editgroup"]["editor"]["username"] == admin.name
    assert "edits" not in newest[0]["editgroup"]
    assert stranger.get(f"/changelog?after={start}&limit=2") == [newest[2], newest[1]]
    assert stranger.get(f"/changelog?after={start + 3}") == []
    entry = stranger.get(f"/changelog/{start + 3}")
    assert entry == {**newest[0], "editgroup": stranger.get(f"/editgroup/{opened[0]}")}
    assert entry["editgroup"]["edits"]["files"] == [edit]
    for index in start + 4, 0, -1, 2**63 - 1:
        assert stranger.refusal("GET", f"/changelog/{index}") == "404 DatabaseRowNotFound"
    assert stranger.refusal("GET", f"/changelog/{2**63}") == "400 BadRequest"
