"""The application that answers under /v0: every operation, and a refusal for all else."""

import re
from functools import cache
from typing import Any

from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from filemend._catalog.pool import Pool
from filemend._catalog.reading import Reading
from filemend._web.api import changelog, editgroups, editors, files
from filemend._web.api.description import describe
from filemend._web.api.dispatch import Endpoint, refuse
from filemend._web.api.errors import ApiError
from filemend._web.api.operations import Operation, Operations
from filemend._web.api.replies import Success
from filemend._web.api.threads import Threads

_OTHER_ENTITY = re.compile(
    r"(?:/editgroup/[^/]+)?/(container|creator|fileset|webcapture|release|work)(?:/|$)"
)

operations = Operations(
    [*files.operations, *editgroups.operations, *editors.operations, *changelog.operations]
)


@operations.add("GET /health")
def get_health(reading: Reading) -> Success:
    """Check that the server can read its catalog."""
    reading.changelog(None, 1)
    return Success(True, "The catalog can be read.")


@operations.add("GET /openapi.json")
def get_description(reading: Reading) -> dict[str, Any]:
    """Read this description."""
    return _description()


def mounted_api(pool: Pool) -> Mount:
    """Answers for all under its prefix, errors included."""
    threads = Threads(pool)
    by_path: dict[str, list[Operation]] = {}
    for operation in operations:
        by_path.setdefault(operation.path, []).append(operation)
    routes = [Route(path, Endpoint(some, threads)) for path, some in by_path.items()]
    mount = Mount("/v0", Router(routes, redirect_slashes=False, default=_no_route))
    # Or an ident that was pasted with a line break in it would get a reply that is not JSON.
    mount.path_regex = re.compile(mount.path_regex.pattern, re.DOTALL)
    return mount


@cache
def _description() -> dict[str, Any]:
    return describe(operations)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    if found := _OTHER_ENTITY.match(scope["path"].removeprefix(scope["root_path"])):
        # Not a 404, which a bot would take for leave to create the missing entity.
        error = ApiError(
            400,
            "UnsupportedEntityType",
            f"This catalog holds only files: {found[1]} routes are not supported. "
            "A file's release_ids are kept as opaque idents.",
        )
    else:
        error = ApiError(404, "NoSuchRoute", "There is no such route. /v0/openapi.json lists them.")
    await refuse(send, error)
