"""Everything that a program may rely on, one fact a line.

A key of JSON or an attribute of a record counts only if the reference names it.
"""

import inspect
import json
import re
import tempfile
from functools import cache
from pathlib import Path

import click
from msgspec import Struct

import filemend
from filemend._cli.terminal import ExitStatus
from filemend._web.api.routes import operations
from filemend._web.site.routing import ACTIONS, PAGES
from tests.support import archives
from tests.support.command import Command
from tests.support.needs import ROOT
from tests.support.reference import commands
from tests.support.samples import body, dumped, ident, jsonl, pdf, row, stored_as

REFERENCE = ROOT / "docs" / "reference"

# Their keys are data, such as types and idents.
_OPEN_MAPS = {"corrections", "disputes", "types", "skipped"}
# These commands print one and the same record.
_SHAPES = dict.fromkeys(("load", "import", "backfill", "show", "jobs", "accept"), "job")
_CODE = re.compile(r"^```\w*\n(.*?)^```|`([^`\n]+)`", re.S | re.M)
_WORD = re.compile(r"\w+(?:-\w+)*")


def code_in(page):
    """Its blocks of code, and its spans."""
    return [block or span for block, span in _CODE.findall(page.read_text())]


@cache
def _shown():
    """The words that the reference sets as code. A guide's sample output promises nothing."""
    pages = REFERENCE.glob("*.md")
    return {word for page in pages for code in code_in(page) for word in _WORD.findall(code)}


def attributes():
    """What the manual promises of each record."""
    table = (REFERENCE / "python.md").read_text().partition("| Record |")[2].partition("\n\n")[0]
    rows = (re.findall(r"`(\w+)`", line) for line in table.splitlines()[2:])
    return {record: names for record, *names in rows}


def surface():
    return sorted({*_command_line(), *_python(), *_routes(), *_json_keys()})


def _command_line():
    yield from (f"status {status.name} {status.value}" for status in ExitStatus)
    for context in commands():
        path = context.command_path
        yield f"command {path}"
        for parameter in context.command.params:
            is_option = isinstance(parameter, click.Option)
            for name in parameter.opts if is_option else [parameter.name.upper()]:
                yield f"command {path} {name}{' (required)' * parameter.required}"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"command {path} {name} {choice}"


def _python():
    for name in filemend.__all__:
        kind = getattr(filemend, name)
        yield f"python {name}"
        if inspect.isfunction(kind):
            yield from _signature(f"python {name}", kind, skip=0)
            continue
        if issubclass(kind, Exception):
            yield f"python {name} is a {kind.__base__.__name__}"
        if issubclass(kind, Struct):
            yield from (f"python {name}.{one}" for one in attributes()[name] if hasattr(kind, one))
            continue
        for member, value in vars(kind).items():
            is_public = not member.startswith("_") or member == "__init__"
            if is_public and isinstance(value, property):
                yield f"python {name}.{member}"
            elif is_public and inspect.isfunction(value):
                yield from _signature(f"python {name}.{member}", value)


def _signature(name, function, skip=1):
    yield f"{name}()"
    for place, one in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        where = {one.KEYWORD_ONLY: "by name", one.VAR_POSITIONAL: "many"}.get(
            one.kind, f"at {place}"
        )
        yield f"{name}({one.name}) {where}{', optional' * (one.default is not one.empty)}"


def _routes():
    yield from (f"route {one.method} /v0{one.path}" for one in operations)
    yield from (f"route GET {path}" for path in PAGES)
    yield from (f"route POST {path}" for path in ACTIONS)


def _json_keys():
    """The keys of what each command really prints."""
    rows = jsonl([row(1, mimetype="text/html"), row(9), row(2, md5hex=None)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "files").mkdir()
        (folder / "files" / "a.pdf").write_bytes(body(3))
        (folder / "files" / "a.warc").write_bytes(archives.capture("https://a.example/", body(2)))
        (folder / "files" / "b.pdf").write_bytes(pdf(4))
        (folder / "copy.pdf").write_bytes(pdf(4))
        run = Command(folder)
        for arguments, stdin in [
            (["load", "-", "--json"], jsonl([dumped(1), dumped(2, content_scope="x", extra=1)])),
            (["import", "-", "--json", "--dry-run"], rows),
            (["import", "-", "--json", "--submit"], rows),
            (["accept", "2", "--json"], ""),
            (["backfill", "files", "--json"], ""),
            (["show", "2", "--json"], ""),
            (["load", "-", "--json"], jsonl([stored_as(4, pdf(4), "application/x-rare")])),
            (["backfill", "files", "--json"], ""),
            (["show", "5", "--json"], ""),
            (["get", ident(2), "--json"], ""),
            (["history", ident(2), "--json"], ""),
            (["audit", "files", "copy.pdf", "--json"], ""),
            (["audits", "--json"], ""),
            (["editor", "list", "--json"], ""),
            *(([one, "--json"], "") for one in ("status", "jobs", "verify")),
            (["scan", "files"], ""),
            (["export"], ""),
        ]:
            output = run(*arguments, stdin=stdin, status=None).stdout
            for line in output.splitlines() if arguments[0] in ("scan", "export") else [output]:
                yield from _keys(
                    f"json {_SHAPES.get(arguments[0], arguments[0])} ", json.loads(line)
                )


def _keys(prefix, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(prefix, item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _shown():
                yield f"{prefix}.{key}"
            if key not in _OPEN_MAPS:
                yield from _keys(f"{prefix}.{key}", inner)


if __name__ == "__main__":
    print("\n".join(surface()))
