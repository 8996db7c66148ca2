"""What the buttons do. Each needs `Visit.token`, and so a sign-in and a CSRF check."""

from starlette.responses import Response

from filemend._catalog.editing import editing
from filemend._model.errors import UsageError
from filemend._web.site.visit import Visit, see


def accept_job(visit: Visit) -> Response:
    visit.decisions().accept(visit.here.job)
    return see(visit.here.back)


def reject_job(visit: Visit) -> Response:
    visit.decisions().reject(visit.here.job)
    return see(visit.here.back)


def resume_job(visit: Visit) -> Response:
    visit.decisions().resume(visit.here.job)
    return see(visit.here.back)


def preview_undo(visit: Visit) -> Response:
    return visit.page("undo.html", view=visit.decisions().preview_undo(visit.here.target))


def undo(visit: Visit) -> Response:
    job = visit.decisions().undo(visit.here.target, visit.form.get("description") or None)
    return see(f"/job/{job}")


def accept_editgroup(visit: Visit) -> Response:
    with editing(visit.store, visit.token()) as changes:
        changes.accept(visit.here.editgroup)
    return see(visit.here.back)


def reject_editgroup(visit: Visit) -> Response:
    with editing(visit.store, visit.token()) as changes:
        changes.reject(visit.here.editgroup)
    return see(visit.here.back)


def drop_edit(visit: Visit) -> Response:
    with editing(visit.store, visit.token()) as changes:
        changes.remove_edit(visit.here.editgroup, visit.here.edit)
    return see(visit.here.back + visit.here.search)


def comment(visit: Visit) -> Response:
    token, text = visit.token(), visit.form.get("comment")
    if not text:
        raise UsageError("The comment is empty.")
    with editing(visit.store, token) as changes:
        changes.annotate(visit.here.editgroup, text)
    return see(f"{visit.here.back}#comments")
