"""The site's addresses, the threads that answer them, and the error page."""

import logging
from collections.abc import Callable
from operator import methodcaller

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from filemend._catalog.catalog_pool import CatalogPool
from filemend._model.errors import (
    CatalogError,
    ConflictError,
    CredentialsError,
    FilemendError,
    ForbiddenError,
    InputError,
    NotFoundError,
    UsageError,
)
from filemend._web.access import Access, require_reader
from filemend._web.site import (
    actions,
    editgroup_pages,
    file_page,
    finding_pages,
    health_pages,
    job_pages,
    search_pages,
    volume_pages,
)
from filemend._web.site.rendering import STATIC, compile_templates
from filemend._web.site.request_context import (
    ActionResult,
    Memory,
    RequestContext,
    may_decide,
    page,
    read_form,
    redirect,
)

Handler = Callable[[RequestContext], Response]

PAGES: dict[str, Handler] = {
    "/": health_pages.overview,
    "/search": search_pages.search,
    "/files": search_pages.files,
    "/files.csv": search_pages.files_as_csv,
    "/file/{key}": file_page.file,
    "/volumes": volume_pages.volumes,
    "/volume/{name}": volume_pages.volume,
    "/volume/{name}/behind": volume_pages.behind,
    "/loose": volume_pages.loose,
    "/folder/{folder}": volume_pages.folder,
    "/locations": volume_pages.locations,
    "/findings": finding_pages.findings,
    "/risks": health_pages.risks,
    "/duplicates": health_pages.duplicates,
    "/audits": finding_pages.audits,
    "/audit/{audit}": finding_pages.audit,
    "/jobs": job_pages.jobs,
    "/job/{job}": job_pages.job,
    "/job/{job}/rejects": job_pages.rejects,
    "/job/{job}/warnings": job_pages.warnings,
    "/job/{job}/editgroups": editgroup_pages.job_editgroups,
    "/job/{job}/undo": job_pages.preview_undo,
    "/editgroup/{editgroup}": editgroup_pages.editgroup,
    "/editgroup/{editgroup}/undo": job_pages.preview_undo,
    "/editor/{name}": editgroup_pages.editor,
    "/changelog": editgroup_pages.changelog,
    "/review": job_pages.review,
    "/sign-in": actions.sign_in_page,
}

_EDITS: dict[str, Callable[[RequestContext], ActionResult]] = {
    "/job/{job}/accept": actions.accept_job,
    "/job/{job}/reject": actions.reject_job,
    "/job/{job}/drop": actions.drop_from_job,
    "/job/{job}/edits/{edit}/drop": actions.drop_edit,
    "/job/{job}/resume": actions.resume_job,
    "/job/{job}/undo": actions.undo,
    "/audit/{audit}/accept": finding_pages.accept_findings,
    "/editgroup/{editgroup}/accept": actions.accept_editgroup,
    "/editgroup/{editgroup}/reject": actions.reject_editgroup,
    "/editgroup/{editgroup}/undo": actions.undo,
    "/editgroup/{editgroup}/comments": actions.comment,
    "/editgroup/{editgroup}/edits/{edit}/drop": actions.drop_edit,
}

ACTIONS: dict[str, Handler] = {
    **{path: methodcaller("act", action) for path, action in _EDITS.items()},
    "/sign-in": actions.sign_in,
    "/sign-out": actions.sign_out,
}

# Apart, so that actions which wait for the write lock never hold up a page.
_THREADS = {"GET": 6, "POST": 4}

# A crawler would walk every page of millions of edits.
_ROBOTS = PlainTextResponse("User-agent: *\nDisallow: /\n")

_log = logging.getLogger(__name__)

_NO_PAGE = "There is no page at this address."

_STATUSES = (
    (NotFoundError, 404),
    (ForbiddenError, 403),
    (UsageError, 400),
    (ConflictError, 409),
    (InputError, 409),
    (FilemendError, 503),
)

_TITLES = {
    400: "That could not be understood",
    403: "Not allowed",
    404: "Not found",
    405: "Not a page",
    409: "That cannot be done now",
    413: "Too large",
    503: "The catalog cannot be used just now",
}

_EXPLANATIONS = {
    404: _NO_PAGE,
    405: "This address cannot be used in that way. Changes are made with the site's buttons.",
    500: "This is a bug in filemend. The server's log has the details.",
    503: "The server's log says why.",
}


def create_site(pool: CatalogPool, access: Access) -> Starlette:
    compile_templates()
    limiters = {method: CapacityLimiter(threads) for method, threads in _THREADS.items()}

    def route(method: str, path: str, handler: Handler) -> Route:
        def answer(request: Request, form: dict[str, str]) -> Response:
            with pool.borrow() as reader:
                context = RequestContext(request, form, reader, pool)
                # An action asks for a sign-in itself, once it has kept what was typed.
                if method == "GET" and path != "/sign-in" and access.needs_token(request.scope):
                    try:
                        require_reader(reader, request.scope)
                    except CredentialsError:
                        return redirect(context.here.sign_in)
                return handler(context)

        async def endpoint(request: Request) -> Response:
            form = await read_form(request) if method == "POST" else {}
            return await to_thread.run_sync(answer, request, form, limiter=limiters[method])

        return Route(path, endpoint, methods=[method])

    site = Starlette(
        routes=[
            *(route("GET", *page) for page in PAGES.items()),
            *(route("POST", *action) for action in ACTIONS.items()),
            Route("/robots.txt", _ROBOTS),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        exception_handlers=dict.fromkeys((FilemendError, HTTPException, Exception), error_page),
    )
    site.state.access = access
    site.state.memory = Memory()
    # All downloads take turns on one thread, so that they never hold up a page.
    site.state.downloads = CapacityLimiter(1)
    site.router.default = route("GET", "/", _unknown).app
    return site


def error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, FilemendError):
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        explanation = str(error)
        if isinstance(error, CatalogError):
            _log.error("%s", error)
            # Its words may name paths and hosts.
            explanation = explanation if may_decide(request) else _EXPLANATIONS[503]
    elif isinstance(error, HTTPException):
        status, explanation = error.status_code, _EXPLANATIONS.get(error.status_code, error.detail)
    else:
        status, explanation = 500, _EXPLANATIONS[500]
    response = page(
        request,
        "error.html",
        status=status,
        title=_TITLES.get(status, "Something went wrong"),
        explanation=explanation,
    )
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _unknown(context: RequestContext) -> Response:
    raise NotFoundError(_NO_PAGE)
