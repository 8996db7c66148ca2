"""The routes of editors and their tokens."""

from filemend._catalog.editing import Editing
from filemend._catalog.reading import Reading
from filemend._catalog.roles import require_role
from filemend._model.errors import UsageError
from filemend._model.history import Editor
from filemend._web.api.bodies import EditorBody
from filemend._web.api.errors import ApiError
from filemend._web.api.operations import Operations
from filemend._web.api.parameters import Before, Ident, RoleName, ShortLimit, Since, Username
from filemend._web.api.replies import AnnotationReply, BearerReply, EditgroupReply, EditorReply

operations = Operations()


@operations.add("GET /auth/check", role="public", quick=True)
def auth_check(reading: Reading, bearer: Editor, role: RoleName = "public") -> BearerReply:
    """Check that a token stands and has a role, and name its editor."""
    require_role(bearer, role)
    return BearerReply(True, f"The token has the role {role}.", EditorReply.of(bearer))


@operations.add("GET /editor/lookup", quick=True)
def lookup_editor(reading: Reading, username: Username = None) -> EditorReply:
    """Find an editor by name."""
    if username is None:
        raise ApiError(400, "MissingOrMultipleExternalId", "Give a username.")
    return EditorReply.of(reading.editor_named(username))


@operations.add("GET /editor/{editor_id}", quick=True)
def get_editor(reading: Reading, editor_id: Ident) -> EditorReply:
    """Read an editor."""
    return EditorReply.of(reading.editor(editor_id))


@operations.add("PUT /editor/{editor_id}", role="editor")
def update_editor(editing: Editing, editor_id: Ident, body: EditorBody) -> EditorReply:
    """Rename an editor: oneself, or as an admin anybody.

    The body must repeat `editor_id`. Nothing but the name changes.
    """
    if (body.editor_id or "").lower() != editor_id:
        raise UsageError("The body must repeat the editor_id of the path.")
    editing.rename(editor_id, body.username)
    return get_editor(editing.reading, editor_id)


@operations.add("GET /editor/{editor_id}/editgroups")
def get_editor_editgroups(
    reading: Reading,
    editor_id: Ident,
    limit: ShortLimit = 20,
    since: Since = None,
    before: Before = None,
) -> list[EditgroupReply]:
    """List an editor's editgroups in any state, newest first."""
    return list(map(EditgroupReply.of, reading.editgroups_by(editor_id, since, before, limit)))


@operations.add("GET /editor/{editor_id}/annotations")
def get_editor_annotations(
    reading: Reading,
    editor_id: Ident,
    limit: ShortLimit = 20,
    since: Since = None,
    before: Before = None,
) -> list[AnnotationReply]:
    """List an editor's annotations, newest first."""
    return list(map(AnnotationReply.of, reading.annotations_by(editor_id, since, before, limit)))
