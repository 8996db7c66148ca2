"""The address of a request: its parameters, the links that follow from it, and paging."""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from msgspec import Struct
from starlette.requests import Request

from filemend._catalog.arguments import job_for
from filemend._catalog.catalog_reader import CatalogReader, Proposal
from filemend._model.credentials import without_credentials
from filemend._model.errors import NotFoundError, UsageError
from filemend._model.history import Change
from filemend._model.idents import parse_ident, parse_uuid, without_tokens
from filemend._web.site.filters import address

T = TypeVar("T")

# How many items a page of a list has.
ROWS = 50
DIFFS = 25

_SUBJECT = re.compile(r"/(?:job|editgroup|audit)/[0-9A-Za-z]+(?=/)")
# Browsers read `//host` and `/\host` as another site.
_LOCAL = re.compile(r"/(?![/\\])[!-~]*")
_NUMBER = re.compile(r"[1-9][0-9]{0,14}")
# How many earlier pages an address remembers the keys of.
_TRAIL = 20


class Pager(Struct, frozen=True):
    """Addresses, where there is such a page. A link into the middle of a list has no `number`."""

    number: int | None
    first: str | None
    previous: str | None
    next: str | None


class RequestUrl:
    """The address that was asked for: what it says, and the links that follow from it."""

    def __init__(self, request: Request) -> None:
        self.path = quote(request.scope["path"], errors="replace")
        # A secret that was pasted into the search box must not come back in the page's links.
        given = dict(request.query_params, where="\n".join(request.query_params.getlist("where")))
        self.query = {
            name: without_credentials(without_tokens(value))
            for name, value in given.items()
            if value
        }
        self.search = f"?{urlencode(self.query)}" if self.query else ""
        self._parts = request.path_params
        self._is_post = request.method == "POST"

    # Links

    def varied(self, name: str, value: object, *resets: str) -> str:
        """This page with one parameter changed, or removed for None, and some lists restarted."""
        trails = (f"{key}_page" for key in resets)
        return self._with(dict.fromkeys((*resets, *trails)) | {name: value})

    def pager(self, key: str, following: object) -> Pager:
        """Of the list that starts at the parameter `key`.

        Lists are read one way only. So a second parameter holds the page's number, and the keys of
        the last pages before it.
        """

        def link(number: int | None, *keys: object) -> str:
            trail = "_".join(map(str, (number or "", *keys[-_TRAIL - 1 : -1])))
            return self._with({key: keys[-1], f"{key}_page": trail})

        if key not in self.query:
            return Pager(1, None, None, None if following is None else link(2, following))
        digits, *earlier = self.query.get(f"{key}_page", "").split("_")
        number, first = int(digits) if _digits(digits) else None, self.varied(key, None, key)
        previous = link(number and number - 1, *earlier) if earlier else None
        onward = link(number and number + 1, *earlier, self.query[key], following)
        return Pager(
            number, first, first if number == 2 else previous, None if following is None else onward
        )

    def _with(self, changes: Mapping[str, object]) -> str:
        return address(self.path, **{**self.query, **changes})

    @property
    def back(self) -> str:
        """Where an action was taken, if it says. Else the page that this address lies under."""
        if self._is_post and "back" in self.query:
            return local(self.query["back"])
        subject = _SUBJECT.match(self.path)
        return subject[0] if subject else "/"

    @property
    def sign_in(self) -> str:
        """The page to sign in on, which leads back here."""
        if self.path == "/sign-in":
            return self.path + self.search
        is_a_page = not self._is_post or self.path.endswith("/undo")
        after = self.path + self.search if is_a_page else self.back
        return "/sign-in" if after == "/" else f"/sign-in?{urlencode({'next': after})}"

    # The path

    def part(self, name: str) -> str:
        return str(self._parts[name])

    @property
    def job(self) -> int:
        return job_for(self.part("job"))

    @property
    def editgroup(self) -> str:
        return self._named("editgroup", parse_ident)

    @property
    def audit(self) -> int:
        return int(self._named("audit", _digits))

    @property
    def folder(self) -> int:
        return int(self._named("folder", _digits))

    @property
    def edit(self) -> str:
        return self._named("edit", parse_uuid)

    @property
    def target(self) -> int | str:
        """The job or the editgroup, whichever the path names."""
        return self.job if "job" in self._parts else self.editgroup

    # The query

    @property
    def types(self) -> tuple[str, str] | None:
        """The pair of types that a job's edits are narrowed to."""
        old, new = self.query.get("old"), self.query.get("new")
        if "\0" in f"{old}{new}" or bool(old) != bool(new):
            raise UsageError("The address must name two types. Was the link cut short?")
        return (old, new) if old and new else None

    def number(self, name: str) -> int | None:
        digits = self._key(name, "a number", _digits)
        return int(digits) if digits else None

    def numbers(self, name: str, count: int) -> tuple[int, ...] | None:
        """A key of several, as `dotted` spells it."""
        pattern = re.compile(r"\.".join([r"-?[0-9]{1,18}"] * count))
        text = self._key(name, "a key", lambda text: text if pattern.fullmatch(text) else None)
        return tuple(map(int, text.split("."))) if text else None

    def ident(self, name: str) -> str | None:
        return self._key(name, "an ident", parse_ident)

    def uuid(self, name: str) -> str | None:
        return self._key(name, "a UUID", parse_uuid)

    def _named(self, noun: str, parse: Callable[[str], str | None]) -> str:
        if name := parse(self.part(noun)):
            return name
        raise NotFoundError(f"There is no {noun} {self.part(noun)!r}.")

    def _key(self, name: str, kind: str, parse: Callable[[str], str | None]) -> str | None:
        if name not in self.query:
            return None
        if key := parse(self.query[name]):
            return key
        raise UsageError(f"`{name}` in the address must be {kind}. Was the link cut short?")


def _digits(text: str) -> str | None:
    return text if _NUMBER.fullmatch(text) else None


def dotted(key: Sequence[int] | None) -> str | None:
    return ".".join(map(str, key)) if key else None


def local(link: str) -> str:
    """The link if it stays on this site, or else the first page's."""
    return link if _LOCAL.fullmatch(link) else "/"


class Page(Struct, Generic[T], frozen=True):
    """A page of a list. Each starts at a key, so the last is as quick as the first."""

    items: Sequence[T]
    # The key that the next page starts from, or None if this is the last.
    next: Any = None


def page_of(found: Sequence[T], size: int, key: Callable[[T], Any]) -> Page[T]:
    """From up to one item more than a page holds, which tells whether there is another page."""
    return Page(found[:size], key(found[size - 1]) if len(found) > size else None)


def keyed_page(found: dict[int, T]) -> Page[T]:
    page = page_of(list(found.items()), ROWS, itemgetter(0))
    return Page([item for _, item in page.items], page.next)


def page_of_proposals(reader: CatalogReader, changes: Sequence[Change]) -> Page[Proposal]:
    page = page_of(changes, DIFFS, lambda change: change.edit_id)
    return Page(reader.proposals(page.items), page.next)
