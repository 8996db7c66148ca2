"""What the buttons do. Each needs a CSRF check and, but for signing in, a session."""

import secrets
from contextlib import suppress

from starlette.responses import Response

from filemend._catalog.catalog_reader import Contents
from filemend._catalog.display_text import review_text
from filemend._catalog.editing import Editing
from filemend._model.errors import CredentialsError, ForbiddenError, NotFoundError, UsageError
from filemend._model.job import AUDIT
from filemend._model.messages import counted
from filemend._web.access import SESSION_COOKIE
from filemend._web.site.request_context import (
    ActionResult,
    RequestContext,
    check_csrf,
    csrf_token,
    redirect,
    with_cookie,
)
from filemend._web.site.urls_and_paging import local

# Until there is a session, the CSRF token follows from this.
_FORM_COOKIE = "filemend_form"


def accept_job(context: RequestContext) -> ActionResult:
    job = context.here.job
    if types := context.here.types:
        accepted, left = context.write(lambda editing: editing.accept_pair(job, types))
        line = f"Accepted {counted(accepted, 'edit')} of job {job}, from {types[0]} to {types[1]}."
        if not (accepted or left):
            line = f"Accepted nothing: no such edit of job {job} is waiting."
        return ActionResult(context.here.back, line + f" Left {left:,} in conflict." * bool(left))
    review = context.pool.start_accept(context.token(), job)
    begun = f"Began to accept job {job}. This page says how that ends."
    return ActionResult(context.here.back, review_text("accept", review, job) if review else begun)


def reject_job(context: RequestContext) -> ActionResult:
    review = context.write(lambda editing: editing.reject_job(context.here.job))
    return ActionResult(context.here.back, review_text("reject", review, context.here.job))


def drop_from_job(context: RequestContext) -> ActionResult:
    job, types, conflicts = context.here.job, context.here.types, "conflicts" in context.here.query
    review = context.write(
        lambda editing: editing.drop_from_job(job, types=types, conflicts=conflicts)
    )
    return ActionResult(context.here.back, review_text("drop", review, job))


def resume_job(context: RequestContext) -> ActionResult:
    job = context.here.job
    ended = context.pool.start_resume(context.token(), job)
    state = "waits for review" if ended and ended.state == "submitted" else "has ended"
    return ActionResult(
        context.here.back, f"Resumed job {job}{f', which {state}' if ended else ''}."
    )


def undo(context: RequestContext) -> ActionResult:
    target = context.here.target
    job = context.pool.start_undo(context.token(), target, context.form.get("description") or None)
    noun = "job" if isinstance(target, int) else "editgroup"
    return ActionResult(
        f"/job/{job}", f"Started job {job}, to undo {noun} {target}.", used="description"
    )


def accept_editgroup(context: RequestContext) -> ActionResult:
    seen = _seen(context)
    context.write(lambda editing: editing.accept_editgroup(context.here.editgroup, seen))
    return ActionResult(
        context.here.back, f"Accepted this editgroup, with {counted(seen.edits, 'edit')}."
    )


def reject_editgroup(context: RequestContext) -> ActionResult:
    seen = _seen(context)
    context.write(lambda editing: editing.reject_editgroup(context.here.editgroup, seen))
    return ActionResult(
        context.here.back, f"Rejected this editgroup, with {counted(seen.edits, 'edit')}."
    )


def drop_edit(context: RequestContext) -> ActionResult:
    here = context.here

    def drop(editing: Editing) -> str:
        change = editing.reader.edit(here.edit)
        if not change.editgroup.is_of(here.target):
            raise NotFoundError(f"There is no edit {here.edit} here.")
        edits = editing.drop_edit(change.editgroup.ident, here.edit)
        what = "the edit" if edits == 1 else f"the merge ({edits:,} edits)"
        if (
            edits > 1
            and change.editgroup.job
            and editing.reader.jobs.get(change.editgroup.job).kind == AUDIT
        ):
            what = f"the finding ({edits:,} edits)"
        return f"Dropped {what} of file {change.after.ident}."

    return ActionResult(here.back, context.write(drop))


def comment(context: RequestContext) -> ActionResult:
    if not (text := context.form.get("comment")):
        raise UsageError("The comment is empty.")
    context.write(lambda editing: editing.annotate(context.here.editgroup, text))
    return ActionResult(f"{context.here.back}#comments", "Added your comment.", used="comment")


def sign_in_page(context: RequestContext) -> Response:
    after = local(context.here.query.get("next", ""))
    return redirect(after) if context.viewer else _form(context, after)


def sign_in(context: RequestContext) -> Response:
    check_csrf(context.request, context.form, context.request.cookies.get(_FORM_COOKIE, ""))
    after = local(context.form.get("next", ""))
    token = context.form.get("token", "")
    try:
        # A client without a valid token never joins the queue of writers.
        context.reader.authorize(token, "editor")
        session = context.pool.write(token, Editing.start_session).result()
    except ForbiddenError as error:
        return _form(context, after, str(error))
    return with_cookie(context.request, redirect(after), SESSION_COOKIE, session)


def sign_out(context: RequestContext) -> Response:
    response = redirect("/")
    if context.viewer:
        # A second click may find that the first has ended the session.
        with suppress(CredentialsError):
            context.write(Editing.end_session)
        response.delete_cookie(SESSION_COOKIE, httponly=True)
    return response


def _form(context: RequestContext, after: str, refusal: str | None = None) -> Response:
    cookie = context.request.cookies.get(_FORM_COOKIE, "")
    if not cookie.isalnum() or not cookie.isascii():
        cookie = secrets.token_hex()
    status = 403 if refusal else 200
    is_needed = context.request.app.state.access.needs_token(context.request.scope)
    response = context.page(
        "sign_in.html",
        status=status,
        csrf=csrf_token(cookie),
        next=after,
        refusal=refusal,
        is_needed=is_needed,
    )
    return with_cookie(context.request, response, _FORM_COOKIE, cookie)


def _seen(context: RequestContext) -> Contents:
    """What the editgroup held when the form was shown. A form that does not say matches nothing."""
    edits = context.form.get("edits", "")[:9]
    return Contents(int(edits) if edits.isdecimal() else -1, context.form.get("last_edit"))
