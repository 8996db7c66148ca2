"""One request, as a handler sees it, and the replies that a handler can give."""

from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from filemend._catalog.pages import Connection
from filemend._catalog.pages.background import Background
from filemend._catalog.pages.decisions import Decisions
from filemend._catalog.pages.sessions import signed_in
from filemend._catalog.refusals import CredentialsError
from filemend._catalog.roles import has_role
from filemend._model.history import Editor
from filemend._web.site.addresses import Here
from filemend._web.site.forms import check_csrf, csrf_token
from filemend._web.site.rendering import render

SESSION_COOKIE = "filemend_session"

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # A page names its viewer and holds their CSRF token.
    "cache-control": "private, no-cache",
}


class Visit:
    def __init__(
        self, request: Request, form: dict[str, str], store: Connection, background: Background
    ) -> None:
        self.request = request
        self.here = Here(request)
        self.form = form
        self.store = store
        self._background = background
        self._session = request.cookies.get(SESSION_COOKIE, "")
        # Left on the request, so that an error page knows it too.
        self.viewer = request.state.viewer = signed_in(store, self._session)

    def token(self) -> str:
        """The viewer's authority. A posted form gets it only with a valid CSRF token."""
        if self.viewer is None:
            raise CredentialsError("You are not signed in, or your sign-in has ended.")
        if self.request.method == "POST":
            check_csrf(self.request, self.form, self._session)
        return self._session

    def decisions(self) -> Decisions:
        return Decisions(self.store, self._background, self.token())

    def page(self, template: str, **values: Any) -> Response:
        return page(self.request, template, **values)


def page(request: Request, template: str, *, status: int = 200, **values: Any) -> Response:
    shared = {
        "here": Here(request),
        "status": status,
        "viewer": _viewer(request),
        "may_decide": may_decide(request),
        "csrf": csrf_token(request.cookies.get(SESSION_COOKIE, "")),
    }
    return HTMLResponse(render(template, shared | values), status, HEADERS)


def may_decide(request: Request) -> bool:
    viewer = _viewer(request)
    return viewer is not None and has_role(viewer, "admin")


def see(address: str) -> Response:
    """Sends the browser on, so that reloading does not post a form again."""
    return RedirectResponse(address, 303, HEADERS)


def _viewer(request: Request) -> Editor | None:
    return getattr(request.state, "viewer", None)
