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
from filemend._catalog.file_search import SECONDS_FOR_A_PAGE, FileCount, FilePage, ListedFile
from filemend._catalog.hidden_credentials import hidden
from filemend._catalog.pasted_text import Matches, find_pasted
from filemend._formats.csv_syntax import escape_formula
from filemend._model.errors import UsageError
from filemend._model.file import known_size
from filemend._model.fixity import Audit
from filemend._model.history import Editgroup, Editor
from filemend._model.job import Job
from filemend._model.location import Location, Result, count_copies
from filemend._model.messages import printable
from filemend._web.site.file_filters import conditions_of, faults_of, filters_in
from filemend._web.site.request_context import HEADERS, RequestContext, redirect
from filemend._web.site.urls_and_paging import ROWS, local

_COLUMNS = "ident,name,path,id,last_check,result,copies,size,mimetype,md5,sha1,sha256,url"
_ROWS_IN_A_CHUNK = 5000
_SECONDS_TO_COUNT = 0.05
# When a person asks for it.
_SECONDS_TO_COUNT_ALL = 30
_QUOTES = "\"'`<>\u2018\u2019\u201c\u201d"
_BREAK = re.compile(r"[\t\r\n]+")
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
    where, text, after = (
        conditions_of(filters),
        filters.get("text", ""),
        context.here.number("after"),
    )
    return FileList(filters, context.reader.files_page(where, text, after=after, limit=ROWS))


def files(context: RequestContext) -> Response:
    reader, filters = context.reader, filters_in(context.here.query)
    volumes = {name: name for name in sorted(reader.store.volumes.layout().by_name) if name}
    page = partial(
        context.page,
        "files.html",
        types=reader.store.status().types,
        results={name: name for name in get_args(Result)},
        volumes=volumes,
    )
    if faults := faults_of(filters):
        return page(status=400, faults=faults)
    try:
        found = file_list(context, filters)
    except UsageError as error:
        field = "where" if filters.get("volume", "") in ("", *volumes) else "volume"
        return page(status=400, faults={field: str(error)})
    return page(
        faults={}, found=found, count=_count(context, found), indexed=_indexed(context, found)
    )


def _count(context: RequestContext, found: FileList) -> FileCount:
    is_first, shown = "after" not in context.here.query, len(found.page.files)
    if is_first and found.page.after is None:
        return FileCount(shown, is_exact=True)
    seconds = _SECONDS_TO_COUNT_ALL if "count" in context.here.query else _SECONDS_TO_COUNT
    where, text = conditions_of(found.filters), found.filters.get("text", "")
    count = context.reader.count_files(where, text, seconds)
    return replace(count, files=max(count.files, shown))


def _indexed(context: RequestContext, found: FileList) -> list[ListedFile]:
    """What a search for the text gives at once, where reading the catalog has not come far."""
    is_cut = found.page.after is not None and not found.is_full
    if not is_cut or "after" in context.here.query or found.filters.keys() != {"text"}:
        return []
    matches = find_pasted(context.reader.store, found.filters["text"], ROWS, 0)
    known = {one.file.ident for one in found.page.files}
    files = matches.by_words.files if matches.by_words else matches.exact
    return [one for one in files if one.file.ident not in known]


def files_as_csv(context: RequestContext) -> Response:
    """The whole list, read a page at a time, and only as fast as the browser takes it."""
    filters = filters_in(context.here.query)
    where, text = conditions_of(filters), filters.get("text", "")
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
    text = printable(
        _BREAK.sub(" ", context.here.query.get("q", "")).strip().strip(_QUOTES).strip()
    )
    if not text:
        return redirect("/files")
    if link := _on_this_site(context, text):
        return redirect(link)
    found = find_pasted(reader.store, text, ROWS, SECONDS_FOR_A_PAGE)
    other = _address_of(reader.record_named(text))
    if other and not found.exact:
        return redirect(other)
    if len(found.exact) == 1 and not (other or found.former or found.is_cut):
        return redirect(f"/file/{found.exact[0].file.ident}")
    return context.page("search.html", view=SearchView(text, found, other))


class SearchView(Struct, frozen=True):
    text: str
    found: Matches
    # The page of a job or an editor that the text names too.
    other: str | None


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
