"""Stored JSON that no longer decodes.

Whatever reads input or a server's reply explains its own failures. So a DecodeError that gets this
far has come from the catalog.
"""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from msgspec import DecodeError

from filemend._model.errors import CatalogError

T = TypeVar("T")


def damage(error: DecodeError) -> CatalogError:
    return CatalogError(
        f"The catalog is damaged: a stored record is unreadable ({error}). "
        "`filemend verify` says which."
    )


def explaining_damage(cls: type[T]) -> type[T]:
    """Makes every public method of a class raise `damage` in place of a DecodeError."""
    for name, method in list(vars(cls).items()):
        if isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _explaining(method))
    return cls


def _explaining(method: Callable[..., T]) -> Callable[..., T]:
    @wraps(method)
    def explained(*args: Any, **named: Any) -> T:
        try:
            return method(*args, **named)
        except DecodeError as error:
            raise damage(error) from error

    return explained
