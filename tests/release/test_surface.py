import inspect
import re
from pathlib import Path
from typing import get_args, get_type_hints

from msgspec import Struct

import filemend
from filemend._model import outcomes
from tests.support.needs import ROOT
from tests.support.surface import REFERENCE, attributes, code_in, surface

PUBLIC = {name: getattr(filemend, name) for name in filemend.__all__}


def records_within(hints):
    for hint in hints:
        if isinstance(hint, type) and issubclass(hint, Struct):
            yield hint
            yield from records_within(get_type_hints(hint).values())
        else:
            yield from records_within(get_args(hint))


def test_the_public_surface_is_exactly_what_is_promised():
    promised = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    present = set(surface())
    assert not promised - present, "programs rely on these"
    assert not present - promised, "add these to surface.txt, if they are to be kept for ever"


def test_the_manual_names_all_that_is_exported_and_nothing_that_is_not_there():
    spans = code_in(REFERENCE / "python.md")
    named = {word for code in spans if "\n" not in code for word in re.findall(r"\w+", code)}
    assert not PUBLIC.keys() - named
    members = {name for kind in PUBLIC.values() for name in dir(kind)}
    functions = filemend.scan, *filter(inspect.isfunction, vars(filemend.Catalog).values())
    parameters = {name for one in functions for name in inspect.signature(one).parameters}
    others = {
        "filemend",
        "None",
        "__main__",
        *(one for one in vars(outcomes).values() if isinstance(one, str)),
    }
    assert not set(filter(str.isidentifier, spans)) - {*PUBLIC, *members, *parameters, *others}


def test_each_attribute_that_the_manual_shows_is_there():
    owners = {"filemend": filemend, "catalog": filemend.Catalog, "job": filemend.Job, **PUBLIC}
    shown = {
        pair
        for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))
        for code in code_in(page)
        for pair in re.findall(rf"(?<![\w./-])({'|'.join(owners)})\.([A-Za-z]\w+)", code)
        if page.stem != "architecture" and pair[1] not in ("db", "example")
    }
    assert ("catalog", "apply") in shown
    shown |= {(record, name) for record, names in attributes().items() for name in names}
    assert not [(owner, name) for owner, name in shown if not hasattr(owners[owner], name)]


def test_records_take_keywords_only_so_that_no_field_has_a_promised_place():
    positional = {kind for kind in records_within(PUBLIC.values()) if kind.__match_args__}
    assert not positional
