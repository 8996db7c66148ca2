"""One request as a handler sees it, with its session and form, and the replies to it."""

import hmac
import secrets
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from filemend._catalog.catalog_pool import CatalogPool
from filemend._catalog.catalog_reader import CatalogReader
from filemend._catalog.editing import Editing
from filemend._catalog.roles import SESSION_LIFETIME, has_role
from filemend._model.errors import ConflictError, CredentialsError, ForbiddenError, UsageError
from filemend._model.history import Editor
from filemend._model.limits import MAX_FORM_BYTES, MAX_FORM_TEXT
from filemend._web.access import SESSION_COOKIE
from filemend._web.site.rendering import render
from filemend._web.site.urls_and_paging import RequestUrl

T = TypeVar("T")

_MOST_ENTRIES = 1000


_MOST_FIELDS = 20

# Names a browser in the server's `Memory`, whether it is signed in or not.
_BROWSER_COOKIE = "filemend_browser"
# The fields in which people write.
_TYPED_FIELDS = "comment", "description"

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; "
        "connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # A page names its viewer and holds their CSRF token.
    "cache-control": "private, no-cache",
}


class Memory:
    """What is kept from one request to the next. A restart forgets it, and loses no edit."""

    def __init__(self) -> None:
        self._lock = Lock()
        # Apart, so that anonymous visitors' texts cannot push out what an admin has done.
        self._texts: dict[Hashable, str] = {}
        self._results: dict[Hashable, Future[Any]] = {}

    def keep(self, key: Hashable, text: str) -> None:
        with self._lock:
            self._texts[key] = text
            _trim(self._texts)

    def take(self, key: Hashable) -> str:
        with self._lock:
            return self._texts.pop(key, "")

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Does the work, unless it is under way or has succeeded: then gives that result."""
        own: Future[T] = Future()
        with self._lock:
            first: Future[T] = self._results.setdefault(key, own)
            _trim(self._results)
        if first is own:
            try:
                own.set_result(work())
            except BaseException as error:
                with self._lock:
                    self._results.pop(key, None)
                own.set_exception(error)
        return first.result()


def _trim(entries: dict[Hashable, Any]) -> None:
    if len(entries) > _MOST_ENTRIES:
        del entries[next(iter(entries))]


async def read_form(request: Request) -> dict[str, str]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, f"A form may hold at most {MAX_FORM_BYTES:,} bytes.")
        fields = parse_qsl(body.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except (ValueError, ClientDisconnect):
        raise UsageError("The form could not be read. Load its page again.") from None
    form = {name: value.replace("\r\n", "\n").strip() for name, value in fields}
    if any(len(value) > MAX_FORM_TEXT for value in form.values()):
        raise UsageError(f"A field may hold at most {MAX_FORM_TEXT:,} characters.")
    return form


def csrf_token(cookie: str) -> str:
    """What every form carries. Another site can neither read the cookie nor derive this."""
    return hmac.new(cookie.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def check_csrf(request: Request, form: dict[str, str], cookie: str) -> None:
    matches = hmac.compare_digest(form.get("csrf", "").encode(), csrf_token(cookie).encode())
    if not (cookie and _is_from_this_site(request) and matches):
        raise ForbiddenError(
            "This form is out of date, or did not come from this site, so nothing was changed. "
            "Load its page again, with cookies allowed."
        )


def _is_from_this_site(request: Request) -> bool:
    # Cookies are shared between the ports of a host, so a neighbour could plant one. Its pages
    # cannot forge this header.
    return request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")


class ActionResult(Struct, frozen=True):
    """Where an action leads, and the line there that says what happened."""

    address: str
    line: str
    # The field whose text it has stored.
    used: str | None = None


class RequestContext:
    def __init__(
        self, request: Request, form: dict[str, str], reader: CatalogReader, pool: CatalogPool
    ) -> None:
        self.request = request
        self.here = RequestUrl(request)
        self.form = form
        self.reader = reader
        self.pool = pool
        self._memory: Memory = request.app.state.memory
        self._browser = request.cookies.get(_BROWSER_COOKIE, "")[:64]
        self._session = request.cookies.get(SESSION_COOKIE, "")
        # Left on the request, so that an error page knows it too.
        self.viewer = request.state.viewer = (
            reader.accounts.bearer(self._session) if self._session else None
        )

    def token(self) -> str:
        """The viewer's authority. A posted form gets it only with a valid CSRF token."""
        if self.viewer is None:
            raise CredentialsError("You are not signed in, or your sign-in has ended.")
        if self.request.method == "POST":
            check_csrf(self.request, self.form, self._session)
        return self._session

    def write(self, work: Callable[[Editing], T]) -> T:
        return self.pool.write(self.token(), work).result()

    def act(self, action: Callable[["RequestContext"], ActionResult]) -> Response:
        """A form that is posted again, as by a double click, gets the first one's answer."""
        self._browser = self.request.state.browser = self._browser or secrets.token_hex()
        self._keep_drafts()
        form = hash(tuple(self.form.items())) if "page" in self.form else object()
        key = self.token(), self.here.path, self.here.search, form
        done = self._memory.once(key, lambda: action(self))
        if done.used:
            self.draft(done.used)
        self._memory.keep(self._browser, done.line)
        return _naming_the_browser(self.request, redirect(done.address))

    def draft(self, field: str) -> str:
        """What was typed into a field here, and posted with an action that did not use it."""
        return self._memory.take(self._draft_key(field)) if self.viewer else ""

    def page(self, template: str, **values: Any) -> Response:
        line = self._memory.take(self._browser) if self.viewer else ""
        return page(self.request, template, closing_line=line, **values)

    def _keep_drafts(self) -> None:
        for field in self.form.keys() & _TYPED_FIELDS if _is_from_this_site(self.request) else ():
            self.request.state.typed = self.form[field]
            self._memory.keep(self._draft_key(field), self.form[field])

    def _draft_key(self, field: str) -> tuple[str, str, str]:
        _, noun, name, *_ = self.here.path.lower().split("/")
        return self._browser, f"{noun} {name}", field


def page(request: Request, template: str, *, status: int = 200, **values: Any) -> Response:
    shared = {
        "here": RequestUrl(request),
        "status": status,
        "viewer": _viewer(request),
        "may_decide": may_decide(request),
        "csrf": csrf_token(request.cookies.get(SESSION_COOKIE, "")),
        # Tells a form that is posted twice from the same form on a page that was loaded again.
        "page_id": secrets.token_hex(8),
        "closing_line": "",
        "typed": getattr(request.state, "typed", ""),
    }
    response = HTMLResponse(render(template, shared | values), status, HEADERS)
    return _naming_the_browser(request, response)


def with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    """Lax, so that somebody who follows a colleague's link arrives signed in."""
    response.set_cookie(
        name,
        value,
        max_age=int(SESSION_LIFETIME.total_seconds()),
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )
    return response


def _naming_the_browser(request: Request, response: Response) -> Response:
    browser = getattr(request.state, "browser", None)
    return with_cookie(request, response, _BROWSER_COOKIE, browser) if browser else response


def refusal_of(check: Callable[[T], object], subject: T) -> str | None:
    """Why an action would be refused. Its button is shown only if its own check gives no reason."""
    try:
        check(subject)
    except ConflictError as error:
        return str(error)
    return None


def may_decide(request: Request) -> bool:
    viewer = _viewer(request)
    return viewer is not None and has_role(viewer, "admin")


def redirect(link: str) -> Response:
    """Sends the browser on, so that reloading does not post a form again."""
    return RedirectResponse(link, 303, HEADERS)


def _viewer(request: Request) -> Editor | None:
    return getattr(request.state, "viewer", None)
