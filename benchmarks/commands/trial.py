"""Takes one shape's steps: at one size, on one back end, and in one way."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import inputs
from benchmarks.commands.steps import Files, Get, Peer, Press, Row, Serve, Step, Timed
from benchmarks.measure import Cost, evict, measure, spent_by
from filemend import Catalog
from tests.support.server import Server
from tests.support.site_visitor import Visitor

COMMAND_LINE, PYTHON, HTTP = "command line", "Python", "HTTP"

_SECONDS_TO_GIVE_UP = 120
_SECONDS_BETWEEN_LOOKS = 0.02
_PROGRAM = """
import os, sys
import filemend, msgspec
from filemend import JobOptions
with filemend.Catalog(os.environ["FILEMEND_CATALOG"], create=True) as catalog:
    sys.stdout.buffer.write(msgspec.json.encode({}))
"""


class WrongResultError(Exception):
    """A step has not done its work, so its time says nothing."""


class Backend(NamedTuple):
    name: str
    # Gives the location for a new catalog.
    new_location: Callable[[], str]
    # The processes of its server.
    servers: tuple[int, ...] = ()


class Outcome(NamedTuple):
    cost: Cost | None = None
    failure: str | None = None
    # The seconds of each that was run, or else why there are none.
    peers: dict[str, float | str] = {}  # noqa: RUF012


def way_of(step: Timed, way: str) -> str | None:
    """Requests go with the command line. None for a step at which the trial ends."""
    if way == PYTHON:
        return PYTHON if isinstance(step, Row) and step.python else None
    is_remote = isinstance(step, Get | Press) or "API" in step.command
    return HTTP if is_remote else COMMAND_LINE


def run(
    steps: list[Step], backend: Backend, way: str, folder: Path, peers: dict
) -> Iterator[tuple[int, Outcome]]:
    """Each timed step's place and outcome. `peers` keeps their seconds for the other trials."""
    with _scratch(folder), ExitStack() as stack:
        trial = _Trial(backend, stack, peers)
        for at, step in enumerate(steps):
            if not isinstance(step, Timed):
                trial.prepare(step)
            elif way_of(step, way):
                yield at, trial.outcome(at, step, way)
            else:
                return


@contextmanager
def _scratch(folder):
    scratch = folder / "scratch"
    scratch.mkdir()
    try:
        with chdir(scratch):
            yield
    finally:
        # It goes deeper than Python's recursion does.
        subprocess.run(["rm", "-rf", scratch], check=True)


class _Trial:
    def __init__(self, backend, stack, peers):
        self._backend, self._stack, self._peers = backend, stack, peers
        self._location = os.environ["FILEMEND_CATALOG"] = backend.new_location()
        self._server = self._spare = self._unprepared = None

    def prepare(self, step):
        """An error fails the rows that follow, and leaves the other trials their figures."""
        try:
            if isinstance(step, Files):
                step.function(*step.arguments)
            else:
                with Catalog(self._location, create=True) as catalog:
                    step.function(catalog)
        except Exception as error:
            self._unprepared = self._unprepared or f"it could not be prepared: {error!r}"

    def outcome(self, at, step, way):
        if self._unprepared:
            return Outcome(failure=self._unprepared)
        self._spare = None
        try:
            match step:
                case Row():
                    # First, as the row may change what they read.
                    peers = {peer.name: self._seconds_of(at, peer, step) for peer in step.peers}
                    return Outcome(self._row(step, way), peers=peers)
                case Serve():
                    return Outcome(self._serve())
                case Get():
                    return Outcome(self._get(step))
                case Press():
                    return Outcome(self._press(step))
        except subprocess.CalledProcessError as error:
            return Outcome(failure=f"status {error.returncode}: {error.stderr.decode()[-300:]}")
        except subprocess.TimeoutExpired:
            return Outcome(failure=f"it took more than {_SECONDS_TO_GIVE_UP} s")
        except Exception as error:
            return Outcome(failure=f"{type(error).__name__}: {error}")

    def _row(self, row, way):
        if way == PYTHON:
            command, status = [sys.executable, "-c", _PROGRAM.format(self._filled(row.python))], 0
        else:
            command, status = self._shell(f"exec filemend {row.command}"), row.status
        measured = self._measured(command, status, row.cold)
        output = Path("output").read_bytes()
        if row.shown_by:
            output = measure(self._shell(row.shown_by)).stdout
        check(output, row.holds)
        return measured

    def _seconds_of(self, at, peer: Peer, row):
        if not (shutil.which(peer.needs) or find_spec(peer.needs)):
            return "absent"
        key = at, peer.name, "SPARE" in peer.command and self._backend.name
        if key not in self._peers:
            try:
                cost = self._measured(self._shell(peer.command), peer.status, row.cold)
                is_whole = Path("output").read_bytes().count(b"\n") >= peer.lines
                self._peers[key] = cost.seconds if is_whole else "left files out"
            except subprocess.SubprocessError:
                self._peers[key] = "failed"
        return self._peers[key]

    def _measured(self, command, status, cold):
        if cold:
            evict(*inputs.files_in(cold))
        with Path("output").open("wb") as output, spent_by(*self._servers) as servers:
            own = measure(
                command, (status,), _SECONDS_TO_GIVE_UP, stdout=output, stderr=subprocess.PIPE
            )
        return Cost(
            own.seconds, own.processor_seconds + servers().processor_seconds, own.peak_bytes
        )

    def _serve(self):
        with Catalog(self._location) as catalog:
            catalog.add_editor("curator", admin=True)
            token = os.environ["FATCAT_API_AUTH_TOKEN"] = catalog.issue_token("curator")
        self._stack.callback(os.environ.pop, "FATCAT_API_AUTH_TOKEN")
        with spent_by(os.getpid(), *self._backend.servers) as spent:
            self._server = self._stack.enter_context(Server(self._location))
        self._visitor = Visitor(self._server).sign_in(token)
        with spent_by(self._server.process.pid) as idle:
            pass
        return spent()._replace(peak_bytes=idle().peak_bytes)

    def _get(self, get):
        url = self._server.url + self._filled(get.path)
        with spent_by(*self._servers) as spent:
            reply = self._visitor.session.get(url, timeout=_SECONDS_TO_GIVE_UP)
        if not (reply.ok and get.shows in reply.text):
            raise WrongResultError(f"status {reply.status_code}, without {get.shows!r}")
        return spent()

    def _press(self, press):
        url, form = self._server.url + self._filled(press.path), {"csrf": self._csrf}
        with Catalog(self._location) as catalog, spent_by(*self._servers) as spent:
            deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
            reply = self._visitor.session.post(url, form, timeout=_SECONDS_TO_GIVE_UP)
            job = catalog.jobs()[0]
            while reply.ok and job.state != press.state and time.monotonic() < deadline:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                job = catalog.job(job.id)
        if not (reply.ok and job.state == press.state and job.kind in ("set", press.command)):
            raise WrongResultError(f"status {reply.status_code}; {job.kind} is {job.state}")
        return spent()

    @cached_property
    def _csrf(self):
        return self._visitor.csrf

    @property
    def _servers(self):
        """The first one's memory counts for a request."""
        return *([self._server.process.pid] if self._server else []), *self._backend.servers

    def _shell(self, command):
        return ["sh", "-c", self._filled(command)]

    def _filled(self, text):
        return re.sub(r"\b(JOB|AUDIT|SPARE|API)\b", lambda found: str(self._value(found[0])), text)

    def _value(self, name):
        if name == "SPARE":
            self._spare = self._spare or self._backend.new_location()
            return self._spare
        if name == "API":
            return self._server.api
        with Catalog(self._location) as catalog:
            return (catalog.jobs() if name == "JOB" else catalog.audits())[0].id


def check(output, holds):
    try:
        whole = json.loads(output)
    except ValueError:
        whole = output.decode(errors="replace").split("\n")[:-1]
    for path, wanted in holds.items():
        if (found := _at(whole, path.split("."))) != wanted:
            raise WrongResultError(f"{path} is {found!r}, not {wanted!r}: {output[:300]!r}")


def _at(value, path):
    for name in filter(None, path):
        if isinstance(value, dict):
            value = value.get(name)
        elif name == "#":
            value = len(value or ())
        elif value:
            value = value[int(name)]
    return value
