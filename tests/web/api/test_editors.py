import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.api import NO_SUCH_IDENT, Client
from tests.support.server import Server

ROLES = "public", "editor", "bot", "human", "admin", "superuser"


@pytest.mark.parametrize(
    ("kind", "held"),
    [
        ({}, {"public", "editor", "human"}),
        ({"bot": True, "admin": True}, {"public", "editor", "bot", "admin"}),
    ],
)
def test_a_token_has_the_roles_of_its_editor(served, kind, held):
    client = served.new_client(**kind)
    checks = {role: client.send("GET", f"/auth/check?role={role.upper()}") for role in ROLES}
    assert {role: reply.status for role, reply in checks.items()} == {
        role: 200 if role in held else 403 for role in ROLES
    }
    assert client.get("/auth/check")["editor"] == client.get(f"/editor/{client.ident}")
    assert client.refusal("GET", "/auth/check?role=king") == "400 BadRequest"


def test_every_protected_route_answers_403_without_a_good_token(stranger):
    described = stranger.get("/openapi.json")["paths"]
    protected = [
        (method.upper(), path.replace("{", "").replace("}", ""))
        for path, methods in described.items()
        for method in methods
        if method != "get" or path == "/auth/check"
    ]
    assert len(protected) == 11
    for header in None, "Bearer wrong", "Bearer", "Basic YTpi", "Bearer a b", "Bearer \xe9":
        headers = header and {"Authorization": header}
        refusals = {stranger.refusal(*request, {}, headers=headers) for request in protected}
        assert refusals == {"403 InvalidCredentials"}
        assert stranger.send("GET", "/changelog", headers=headers).status == 200


def test_only_its_owner_or_an_admin_edits_an_editgroup_and_only_an_admin_accepts(
    served, admin, editor
):
    other, file, ident = served.new_client(), admin.new_file(), editor.open()
    path = f"/editgroup/{ident}"
    edit = admin.create(ident, {})
    for client, method, route, body in [
        (other, "POST", f"{path}/file", {}),
        (other, "PUT", f"{path}/file/{file['ident']}", {}),
        (other, "DELETE", f"{path}/file/{file['ident']}", None),
        (other, "DELETE", f"{path}/file/edit/{edit['edit_id']}", None),
        (other, "PUT", f"{path}?submit=true", {"editgroup_id": ident}),
        (other, "POST", "/editgroup", {"editor_id": editor.ident}),
        (other, "PUT", f"/editor/{editor.ident}", {"editor_id": editor.ident, "username": "mine"}),
        (editor, "POST", f"{path}/accept", None),
    ]:
        assert client.refusal(method, route, body) == "403 InsufficientPrivileges", route
    assert admin.get(path)["edits"]["files"] == [edit]
    editor.create(admin.open(editor_id=editor.ident), {})


def test_an_editor_changes_its_name_and_nothing_else(served, admin):
    own = served.new_client()
    path = f"/editor/{own.ident}"
    before = own.get(f"/editor/lookup?username={own.name}")
    name = own.name.upper()
    renamed = own.call("PUT", path, {**before, "username": name, "is_admin": True})
    assert renamed == own.get(path) == {**before, "username": name}
    assert own.refusal("GET", f"/editor/lookup?username={own.name}") == "404 NotFound"
    assert admin.call("PUT", path, before) == before

    for changes, expected in [
        ({"username": admin.name.upper()}, "400 ConstraintViolation"),
        ({"username": "1st"}, "400 MalformedExternalId"),
        ({"editor_id": admin.ident}, "400 BadRequest"),
    ]:
        assert own.refusal("PUT", path, {**before, **changes}) == expected
    assert own.refusal("GET", "/editor/lookup") == "400 MissingOrMultipleExternalId"
    assert own.refusal("GET", "/editor/lookup?username=%00") == "404 NotFound"
    for rest in "", "/editgroups":
        assert own.refusal("GET", f"/editor/{NO_SUCH_IDENT}{rest}") == "404 NotFound"


def test_a_token_expires(served, editor):
    end = datetime.now(UTC) + timedelta(seconds=0.3)
    brief, lasting = (
        Client(editor.url, served.catalog.issue_token(editor.name, expires=expires))
        for expires in (end, end + timedelta(hours=1))
    )
    time.sleep(0.3)
    assert brief.refusal("POST", "/editgroup", {}) == "403 InvalidCredentials"
    lasting.open()


def test_tokens_are_issued_and_revoked_by_command_and_kept_nowhere(filemend):
    filemend("init")
    filemend("editor", "add", "backfill-bot", "--bot", "--id", NO_SUCH_IDENT)
    filemend("editor", "add", "curator")
    tokens = [
        filemend("editor", "token", *arguments).stdout.removesuffix("\n")
        for arguments in (["backfill-bot"], ["backfill-bot", "--expires", "90d"], ["curator"])
    ]
    with Server(filemend.folder / "catalog.db") as server:
        *bots, curator = (Client(server.api, token) for token in tokens)
        for bot in bots:
            assert bot.get("/auth/check?role=bot")["editor"]["editor_id"] == NO_SUCH_IDENT
        assert "2 tokens" in filemend("editor", "revoke", "backfill-bot").stdout
        for bot in bots:
            assert bot.refusal("GET", "/auth/check") == "403 InvalidCredentials"
        curator.open()

        misplaced = [f"/file/{tokens[2]}", f"/auth/check?role={tokens[2]}", f"/x?t={tokens[2]}"]
        seen = [curator.send("GET", path).data for path in misplaced]
        seen += [bots[0].send("GET", "/auth/check").data, server.log.encode()]
        seen += map(Path.read_bytes, filemend.folder.glob("catalog.db*"))
    seen.append(filemend("editor", "revoke", tokens[2], status=1).stderr.encode())
    assert not [token for token in tokens for data in seen if token[-20:].encode() in data]


def test_no_token_is_issued_to_nobody_or_for_no_time(filemend):
    filemend("init")
    assert "editor add" in filemend("editor", "token", "curator", status=1).stderr
    for expiry in "soon", "2001-01-01", "9999999999999d":
        refused = filemend("editor", "token", "curator", "--expires", expiry, status=2)
        assert "--expires" in refused.stderr
