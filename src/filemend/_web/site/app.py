"""The site's addresses, and the threads that answer them."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from filemend._catalog.pages.background import Background
from filemend._catalog.pool import Pool
from filemend._model.errors import FilemendError
from filemend._web.site import actions, pages, signing
from filemend._web.site.errors import error_page
from filemend._web.site.forms import read_form
from filemend._web.site.rendering import STATIC, compile_templates
from filemend._web.site.visit import Visit

Handler = Callable[[Visit], Response]

PAGES: dict[str, Handler] = {
    "/": pages.overview,
    "/search": pages.search,
    "/file/{key}": pages.file,
    "/jobs": pages.job_list,
    "/job/{job}": pages.job,
    "/job/{job}/rejects": pages.rejects,
    "/job/{job}/editgroups": pages.job_editgroups,
    "/job/{job}/undo": actions.preview_undo,
    "/editgroup/{editgroup}": pages.editgroup,
    "/editgroup/{editgroup}/undo": actions.preview_undo,
    "/editor/{name}": pages.editor,
    "/changelog": pages.changelog,
    "/review": pages.review,
    "/sign-in": signing.sign_in_page,
}

ACTIONS: dict[str, Handler] = {
    "/job/{job}/accept": actions.accept_job,
    "/job/{job}/reject": actions.reject_job,
    "/job/{job}/resume": actions.resume_job,
    "/job/{job}/undo": actions.undo,
    "/editgroup/{editgroup}/accept": actions.accept_editgroup,
    "/editgroup/{editgroup}/reject": actions.reject_editgroup,
    "/editgroup/{editgroup}/undo": actions.undo,
    "/editgroup/{editgroup}/comments": actions.comment,
    "/editgroup/{editgroup}/edits/{edit}/drop": actions.drop_edit,
    "/sign-in": signing.sign_in,
    "/sign-out": signing.sign_out,
}

# Apart, so that actions which wait for the write lock never hold up a page.
_THREADS = {"GET": 6, "POST": 4}

# A crawler would walk every page of millions of edits.
_ROBOTS = PlainTextResponse("User-agent: *\nDisallow: /\n")


def create_site(pool: Pool, background: Background) -> Starlette:
    compile_templates()
    limiters = {method: CapacityLimiter(threads) for method, threads in _THREADS.items()}

    def route(method: str, path: str, handler: Handler) -> Route:
        def answer(request: Request, form: dict[str, str]) -> Response:
            with pool.store() as store:
                return handler(Visit(request, form, store, background))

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
    site.router.default = route("GET", "/", pages.unknown).app
    return site
