"""The routes of editgroups and their annotations."""

from collections.abc import Iterator
from contextlib import contextmanager

from filemend._catalog.editing import Editing
from filemend._catalog.reading import Reading
from filemend._catalog.refusals import ConstraintError, NoEditgroupError
from filemend._model.errors import UsageError
from filemend._model.history import Editgroup
from filemend._web.api.bodies import AnnotationBody, EditgroupBody
from filemend._web.api.operations import Operations
from filemend._web.api.parameters import Before, ExpandEditors, Ident, ShortLimit, Since, Submit
from filemend._web.api.replies import AnnotationReply, EditgroupReply, Success
from filemend._web.api.syntax import read_ident

_ANNOTATIONS_SHOWN = 1000

operations = Operations()


@operations.add("POST /editgroup", role="editor", status=201)
def create_editgroup(editing: Editing, body: EditgroupBody) -> EditgroupReply:
    """Open an editgroup.

    Only an admin may name another editor in `editor_id`.
    """
    return EditgroupReply.of(editing.reading.editgroup(open_editgroup(editing, body)), editor=False)


@operations.add("GET /editgroup/reviewable")
def get_editgroups_reviewable(
    reading: Reading,
    expand: ExpandEditors = False,
    limit: ShortLimit = 20,
    since: Since = None,
    before: Before = None,
) -> list[EditgroupReply]:
    """List the editgroups that wait for review, newest first.

    `since` and `before` go by the time of submission.
    """
    return [EditgroupReply.of(one, editor=expand) for one in reading.waiting(since, before, limit)]


@operations.add("GET /editgroup/{editgroup_id}")
def get_editgroup(reading: Reading, editgroup_id: Ident) -> EditgroupReply:
    """Read an editgroup with its editor and its edits."""
    return in_full(reading, reading.editgroup(editgroup_id))


@operations.add("PUT /editgroup/{editgroup_id}", role="editor")
def update_editgroup(
    editing: Editing, editgroup_id: Ident, body: EditgroupBody, submit: Submit = None
) -> EditgroupReply:
    """Replace an open editgroup's description and extra, or submit it.

    The body must repeat `editgroup_id`.
    """
    if (body.editgroup_id or "").lower() != editgroup_id:
        raise UsageError("The body must repeat the editgroup_id of the path.")
    if submit is None:
        editing.describe(editgroup_id, body.description, body.extra)
    else:
        editing.submit(editgroup_id, submit)
    return EditgroupReply.of(editing.reading.editgroup(editgroup_id), editor=False)


@operations.add("POST /editgroup/{editgroup_id}/accept", role="admin", may_conflict=True)
def accept_editgroup(editing: Editing, editgroup_id: Ident) -> Success:
    """Apply all of an editgroup's edits, and log it in the changelog.

    If one of its files has changed since its edit was made, nothing is applied.
    """
    with unknown_group_as_in_fatcat(editing):
        editing.accept(editgroup_id)
    return Success(True, f"Editgroup {editgroup_id} has been accepted.")


@operations.add("GET /editgroup/{editgroup_id}/annotations")
def get_editgroup_annotations(
    reading: Reading, editgroup_id: Ident, expand: ExpandEditors = False
) -> list[AnnotationReply]:
    """List an editgroup's newest thousand annotations, newest first."""
    annotations = reading.annotations_of(editgroup_id, _ANNOTATIONS_SHOWN)
    return [AnnotationReply.of(one, editor=expand) for one in annotations]


@operations.add("POST /editgroup/{editgroup_id}/annotation", role="editor", status=201)
def create_editgroup_annotation(
    editing: Editing, editgroup_id: Ident, body: AnnotationBody
) -> AnnotationReply:
    """Comment on anybody's editgroup, accepted or not."""
    if body.editor_id is not None and body.editor_id.lower() != editing.actor.ident:
        raise UsageError("An annotation cannot be made in another editor's name.")
    try:
        return AnnotationReply.of(editing.annotate(editgroup_id, body.comment_markdown, body.extra))
    except NoEditgroupError as error:
        raise ConstraintError(str(error)) from None


def open_editgroup(editing: Editing, body: EditgroupBody) -> str:
    owner = None if body.editor_id is None else read_ident("editor_id", body.editor_id)
    return editing.open_editgroup(body.description, body.extra, owner)


def in_full(reading: Reading, editgroup: Editgroup) -> EditgroupReply:
    return EditgroupReply.of(editgroup, edits=reading.edits_of(editgroup.ident))


@contextmanager
def unknown_group_as_in_fatcat(editing: Editing) -> Iterator[None]:
    """Fatcat looks for an editgroup only to learn its owner, so an admin gets another error."""
    try:
        yield
    except NoEditgroupError as error:
        if editing.actor.is_admin:
            raise ConstraintError(str(error)) from None
        raise
