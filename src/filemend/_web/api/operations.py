"""One method on one path. Both its dispatch and its description follow from its handler."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import Struct

from filemend._catalog.roles import Role
from filemend._web.api.parameters import Parameter

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[..., Any]
    # What the token's editor must be. None needs no token.
    role: Role | None
    status: int
    # It reads a few rows by key, in an order that needs no transaction.
    is_quick: bool
    # It can fail with 409.
    may_conflict: bool
    parameters: dict[str, Parameter]
    body: type[Struct] | None
    reply: Any


class Operations(list[Operation]):
    """A module's operations. Where two paths match a request, the first one counts."""

    def add(
        self,
        request: str,
        *,
        role: Role | None = None,
        status: int = 200,
        quick: bool = False,
        may_conflict: bool = False,
    ) -> Callable[[Handler], Handler]:
        """Declares the handler of a request such as `GET /file/{ident}`.

        It is called with a `Reading` for a GET, and otherwise with an `Editing`; then with each
        argument that is annotated as a parameter, with `body`, and for a GET with a role, with
        the token's editor as `bearer`. Its docstring goes into the API's description.
        """

        def declare(handler: Handler) -> Handler:
            types = inspect.get_annotations(handler)
            parameters = {
                name: kind.__metadata__[-1]
                for name, kind in types.items()
                if hasattr(kind, "__metadata__")
            }
            method, path = request.split()
            traits = role, status, quick, may_conflict
            self.append(
                Operation(
                    method, path, handler, *traits, parameters, types.get("body"), types["return"]
                )
            )
            return handler

        return declare
