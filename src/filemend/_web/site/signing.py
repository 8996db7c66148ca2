"""Signing in and out."""

import secrets

from starlette.responses import Response

from filemend._catalog.pages import sessions
from filemend._catalog.refusals import ForbiddenError
from filemend._web.site.addresses import local
from filemend._web.site.forms import check_csrf, csrf_token
from filemend._web.site.visit import SESSION_COOKIE, Visit, see

# Until there is a session, the CSRF token follows from this.
_FORM_COOKIE = "filemend_form"


def sign_in_page(visit: Visit) -> Response:
    after = local(visit.here.query.get("next", ""))
    return see(after) if visit.viewer else _form(visit, after)


def sign_in(visit: Visit) -> Response:
    check_csrf(visit.request, visit.form, visit.request.cookies.get(_FORM_COOKIE, ""))
    after = local(visit.form.get("next", ""))
    try:
        session = sessions.sign_in(visit.store, visit.form.get("token", ""))
    except ForbiddenError as error:
        return _form(visit, after, str(error))
    return _with_cookie(visit, see(after), SESSION_COOKIE, session)


def sign_out(visit: Visit) -> Response:
    response = see("/")
    if visit.viewer:
        sessions.sign_out(visit.store, visit.token())
        response.delete_cookie(SESSION_COOKIE, httponly=True)
    return response


def _form(visit: Visit, after: str, refusal: str | None = None) -> Response:
    cookie = visit.request.cookies.get(_FORM_COOKIE, "")
    if not cookie.isalnum() or not cookie.isascii():
        cookie = secrets.token_hex()
    status = 403 if refusal else 200
    response = visit.page(
        "sign_in.html", status=status, csrf=csrf_token(cookie), next=after, refusal=refusal
    )
    return _with_cookie(visit, response, _FORM_COOKIE, cookie)


def _with_cookie(visit: Visit, response: Response, name: str, value: str) -> Response:
    """Lax, so that somebody who follows a colleague's link arrives signed in."""
    response.set_cookie(
        name,
        value,
        max_age=int(sessions.LIFETIME.total_seconds()),
        secure=visit.request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )
    return response
