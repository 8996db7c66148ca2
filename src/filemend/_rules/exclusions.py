"""Which paths the patterns of `--exclude` leave out."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache

from filemend._model.location import Root, normal_form


def is_excluded(path: str, top: str, patterns: tuple[str, ...]) -> bool:
    """Whether a pattern matches the path, or a folder between it and `top`.

    A pattern without a slash is for a name. One with a slash is for the path from `top`, or else
    for the whole path.
    """
    if not patterns:
        return False
    path, start = normal_form(path), len(normal_form(top)) + 1
    by_name, by_path = _matchers(patterns)
    while len(path) >= start:
        folder, _, name = path.rpartition("/")
        if by_name(name) or by_path(path[start:]) or by_path(path):
            return True
        path = folder
    return False


@lru_cache(maxsize=256)
def _matchers(patterns: tuple[str, ...]) -> list[Callable[[str], object]]:
    """That of the patterns without a slash, and that of the others."""
    expressions: dict[bool, list[str]] = {False: [], True: []}
    for pattern in map(normal_form, patterns):
        expressions["/" in pattern].append(translate(pattern.removeprefix("./")))
    return [re.compile("|".join(some) or "(?!)").match for some in expressions.values()]


def patterns_within(folder: str, root: Root) -> tuple[str, ...]:
    """Those of a root, as they read from a folder at or under it."""
    path = folder[len(root.path) :].lstrip("/")
    return tuple(pattern.removeprefix(path + "/") if path else pattern for pattern in root.exclude)
