"""Fills the templates. All that they print is escaped, unless it is `Markup`."""

import shlex
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from filemend._catalog.display_text import (
    audit_result,
    decision_text,
    name_of,
    outcomes_of,
    partial_text,
    reversal_text,
    type_pairs,
    warning_counts,
)
from filemend._catalog.finding_lists import MOST_DIFFERENCES
from filemend._catalog.hidden_credentials import hidden
from filemend._catalog.job_summary import headline
from filemend._model.fields import TEXT_FIELDS
from filemend._model.file import OPTIONAL_FIELDS, VALUE_FIELDS
from filemend._model.idents import parse_ident
from filemend._model.limits import MAX_FORM_TEXT
from filemend._model.location import FAILED, NO_COPY, count_copies, count_duplicates
from filemend._model.messages import byte_size, counted, duration
from filemend._web.site import filters
from filemend._web.site.urls_and_paging import ROWS

STATIC = Path(__file__).with_name("static")


def render(template: str, values: dict[str, Any]) -> bytes:
    """Credentials go first: once a URL is cut short or escaped, they cannot be told."""
    return environment().get_template(template).render(hidden(values)).encode(errors="replace")


def compile_templates() -> None:
    """Spares each page's first visitor a wait of several times what the page takes."""
    for name in environment().list_templates():
        environment().get_template(name)


@cache
def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    as_filters = (
        *(byte_size, counted, duration, filters.clipped, filters.message, filters.number),
        *(filters.rate, filters.rounded, filters.spelled, filters.stage, filters.tone),
        *(filters.by_field, filters.linked, filters.meaning, filters.shortened, shlex.quote),
        *(filters.capture_time, filters.sentence, filters.abridged, filters.volume_address),
    )
    functions = (
        *(filters.bar_width, filters.columns, filters.diff_lines, filters.event, filters.percent),
        *(count_copies, count_duplicates, filters.address, name_of, audit_result),
        *(headline, filters.bands, filters.within),
        *(decision_text, outcomes_of, partial_text, reversal_text, type_pairs, warning_counts),
    )
    templates.filters.update({function.__name__: function for function in as_filters})
    templates.tests.update(linkable=filters.is_linkable, ident=parse_ident)
    templates.globals.update(
        {function.__name__: function for function in functions},
        AGE_LABELS=filters.AGE_LABELS,
        FAILED=FAILED,
        NO_COPY=NO_COPY,
        OPTIONAL_FIELDS=OPTIONAL_FIELDS,
        TEXT_FIELDS=TEXT_FIELDS,
        VALUE_FIELDS=VALUE_FIELDS,
        MOST_DIFFERENCES=MOST_DIFFERENCES,
        ROWS=ROWS,
        MAX_TEXT=MAX_FORM_TEXT,
        stylesheet=_static("site.css"),
        live_script=_static("live.js"),
    )
    return templates


def _static(name: str) -> str:
    """A new release has a new address for it, so no browser keeps the old one."""
    return f"/static/{name}?{crc32((STATIC / name).read_bytes()):08x}"
