"""The list of files, its CSV and the search box, each with its model."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from functools import partial
from string import punctuation
from typing import get_args
from urllib.parse import quote

from anyio import to_thread
from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response, StreamingResponse

from filemend._catalog.display_text import name_of
from filemend._catalog.file_search import FilePage, ListedFile, Matches, exact_matches
from filemend._catalog.hidden_credentials import hidden
from filemend._formats.csv_syntax import escape_formula
from filemend._model.errors import UsageError
from filemend._model.file import known_size
from filemend._model.fixity import Audit
from filemend._model.history import Editgroup, Editor
from filemend._model.job import Job
from filemend._model.location import Location, Result, count_copies
from filemend._model.messages import printable
from filemend._model.selection import searchable
from filemend._web.site.request_context import HEADERS, RequestContext, redirect
from filemend._web.site.urls_and_paging import ROWS, local

# The condition that each field of the form stands for.
_FILTERS = {
    "folder": "path={}",
    "type": "mimetype={}",
    "missing": "missing:{}",
    "from": "size>={}",
    "to": "size<={}",
    "result": "result={}",
    "unchecked": "checked<{}",
    "copies": "copies={}",
}
_COLUMNS = "ident,name,path,id,last_check,result,copies,size,mimetype,md5,sha1,sha256,url"
_ROWS_IN_A_CHUNK = 5000
_QUOTES = "\"'`<>\u2018\u2019\u201c\u201d"
# As it may be pasted whichever name of this machine the browser is using.
_NUMBERED_PAGE = re.compile(r"(?:http://(?:localhost|127\.0\.0\.1):\d+)?(/(?:job|audit)/\d+)")


class FileList(Struct, frozen=True):
    """A page of the files that meet the filters of `/files`."""

    filters: Mapping[str, str]
    page: FilePage

    @property
    def is_full(self) -> bool:
        return len(self.page.files) == ROWS


def file_list(context: RequestContext, filters: Mapping[str, str]) -> FileList:
    where, text, after = _conditions(filters), filters.get("text", ""), context.here.number("after")
    is_search = bool(text) and not where
    page = context.reader.files_page(where, text, after=after, limit=ROWS, with_deleted=is_search)
    return FileList(filters, page)


def files(context: RequestContext) -> Response:
    results = {name: name for name in get_args(Result)}
    page = partial(
        context.page, "files.html", types=context.reader.store.status().types, results=results
    )
    try:
        found = file_list(context, _filters(context))
    except UsageError as error:
        return page(status=400, found=None, refusal=str(error))
    return page(found=found)


def files_as_csv(context: RequestContext) -> Response:
    """The whole list, read a page at a time, and only as fast as the browser takes it."""
    filters = _filters(context)
    where, text = _conditions(filters), filters.get("text", "")
    first = context.reader.files_page(where, text, limit=_ROWS_IN_A_CHUNK)

    def read(after: int) -> tuple[bytes, int | None]:
        with context.pool.borrow() as reader:
            page = reader.files_page(where, text, after=after, limit=_ROWS_IN_A_CHUNK)
        return _csv_lines(page.files), page.after

    async def chunks(lines: bytes, after: int | None) -> AsyncIterator[bytes]:
        yield lines
        while after is not None:
            limiter = context.request.app.state.downloads
            lines, after = await to_thread.run_sync(read, after, limiter=limiter)
            yield lines

    # Without a byte order mark, Excel misreads every accent.
    start = f"{_COLUMNS}\r\n".encode("utf-8-sig") + _csv_lines(first.files)
    headers = HEADERS | {"content-disposition": 'attachment; filename="files.csv"'}
    return StreamingResponse(chunks(start, first.after), headers=headers, media_type="text/csv")


def search(context: RequestContext) -> Response:
    reader = context.reader
    text = printable(context.here.query.get("q", "").strip().strip(_QUOTES).strip().expandtabs(1))
    if not text:
        return redirect("/files")
    if link := _on_this_site(context, text):
        return redirect(link)
    with reader.store.reading():
        exact = exact_matches(reader.store, text, ROWS)
    other = _address_of(reader.record_named(text))
    if other and not exact.present:
        return redirect(other)
    in_part = None if exact.present or exact.former else file_list(context, {"text": text})
    if exact.is_by_name and not exact.is_cut:
        exact = replace(exact, present=[*exact.present, *_namesakes(context, text, exact.present)])
    if len(exact.present) == 1 and not (other or exact.former or exact.is_cut):
        return redirect(f"/file/{exact.present[0].file.ident}")
    view = SearchView(text, exact, in_part, other)
    return context.page("search.html", view=view)


def _namesakes(context: RequestContext, name: str, known: list[ListedFile]) -> list[ListedFile]:
    """The files that have the name only in a URL, as far as a moment's search goes."""
    idents = {one.file.ident for one in known}
    return [
        one
        for one in file_list(context, {"text": f"/{name}"}).page.files
        if one.file.ident not in idents
        and searchable(name_of(one.file, one.locations) or "") == searchable(name)
    ]


class SearchView(Struct, frozen=True):
    text: str
    exact: Matches
    # Only if nothing matches exactly.
    in_part: FileList | None
    # The page of a job or an editor that the text names too.
    other: str | None


def _filters(context: RequestContext) -> dict[str, str]:
    given = {
        name: context.here.query.get(name, "").strip() for name in ("text", *_FILTERS, "where")
    }
    return {name: value for name, value in given.items() if value}


def _conditions(filters: Mapping[str, str]) -> list[str]:
    chosen = [form.format(filters[name]) for name, form in _FILTERS.items() if name in filters]
    chosen = ["copies>1" if one == "copies=several" else one for one in chosen]
    return [*chosen, *filter(str.strip, filters.get("where", "").splitlines())]


def _csv_lines(files: Iterable[ListedFile]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cells, files))
    return text.getvalue().encode()


def _cells(listed: ListedFile) -> list[object]:
    file, locations = listed.file, listed.locations
    first = locations[0] if locations else Location()
    cells = (
        *(file.ident, name_of(file, locations), first.path, first.id, first.checked, first.result),
        *(count_copies(locations), known_size(file), file.mimetype, file.md5, file.sha1),
        *(file.sha256, file.urls[0].url if file.urls else None),
    )
    return [
        escape_formula(printable(cell)) if isinstance(cell, str) else cell for cell in hidden(cells)
    ]


def _on_this_site(context: RequestContext, text: str) -> str | None:
    """Where an address of ours leads. Those of the API name a file or an editgroup as ours do."""
    host = re.escape(context.request.headers.get("host", ""))
    own = (
        re.fullmatch(rf"(?:https?://)?{host}(?:/v0)?+(/(?!search|file/lookup).*)", text)
        if host
        else None
    )
    own = own or _NUMBERED_PAGE.fullmatch(text)
    return local(quote(own[1], punctuation)) if own else None


def _address_of(found: Editgroup | Editor | Job | Audit | None) -> str | None:
    match found:
        case Editgroup():
            return f"/editgroup/{found.ident}"
        case Editor():
            return f"/editor/{found.name}"
        case Job():
            return f"/job/{found.id}"
        case Audit():
            return f"/audit/{found.id}"
    return None
