"""Many writers at once: no lost update, no deadlock, and nothing applied twice."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL

import pytest
import urllib3

from filemend import Catalog
from tests.support.samples import dumped, ident, row, write_jsonl
from tests.support.server import Server
from tests.torture.scale import sized
from tests.torture.victim import Moment, Victim
from tests.torture.workload import assert_same

pytestmark = pytest.mark.usefixtures("small_steps")

_FILES = 500
_IMPORTERS = 8
_API_WRITERS = 3
# The API's writers keep to a few files, so that they get in each other's way too.
_CONTESTED = range(0, _FILES, 50)
_CROWDS = "crowds"


def _write_through_the_api(api, token, name, chance, is_over):
    """Adds a mark of its own to one file after another. Gives the marks that were accepted."""
    http = urllib3.PoolManager(headers={"Authorization": f"Bearer {token}"}, timeout=180)
    marks = []
    while not (is_over.is_set() and marks):
        file, mark = ident(chance.choice(_CONTESTED)), f"{name} {len(marks)}"
        editgroup = http.request("POST", f"{api}/editgroup", json={}).json()["editgroup_id"]
        read = http.request("GET", f"{api}/file/{file}").json()
        changed = read | {"extra": {**read.get("extra", {}), mark: True}}
        edit = http.request("PUT", f"{api}/editgroup/{editgroup}/file/{file}", json=changed)
        assert edit.status == 200, edit.data
        # A careful client gives up an edit that is not of the revision that it has read.
        if edit.json()["prev_revision"] == read["revision"]:
            verdict = http.request("POST", f"{api}/editgroup/{editgroup}/accept")
            assert verdict.status in (200, 409), verdict.data
            marks += [(file, mark)] if verdict.status == 200 else []
    return marks


@pytest.mark.parametrize("part", range(sized(1, 4)))
def test_importers_an_undo_and_api_writers_lose_nothing(back_end, part, chance, did):
    site = back_end.site()
    with Catalog(site.location, create=True) as catalog:
        catalog.load(write_jsonl(site.folder / "dump", map(dumped, range(_FILES))))
        to_undo = catalog.set("content_scope=stub", all=True).id
        catalog.add_editor("curator", admin=True)
        token = catalog.issue_token("curator")
    shares = [chance.sample(range(_FILES), _FILES * 2 // 3) for _ in range(_IMPORTERS)]
    inputs = [write_jsonl(site.folder / f"{n}", map(row, share)) for n, share in enumerate(shares)]

    is_over = threading.Event()
    with Server(site.location) as server, ThreadPoolExecutor(_API_WRITERS) as threads:
        commands = [("import", path) for path in inputs] + [("undo", to_undo)]
        chance.shuffle(commands)
        jobs = [Victim(site, *args, "--json", "--rate", 300) for args in commands]
        writers = [
            threads.submit(_write_through_the_api, server.api, token, name, chance, is_over)
            for name in range(_API_WRITERS)
        ]
        try:
            reports = [json.loads(job.end(0).stdout) for job in jobs]
        finally:
            is_over.set()
        marks = [mark for writer in writers for mark in writer.result()]

    imported = set().union(*shares)
    counts = {"import": Counter(), "undo": Counter()}
    for report in reports:
        counts[report["kind"]].update(report["counts"])
    assert counts["undo"] == {"total": _FILES, "update": _FILES}
    assert counts["import"]["update"] == len(imported)
    assert counts["import"]["total"] == sum(map(len, shares))
    with Catalog(site.location) as catalog:
        assert catalog.verify() == []
        for number in range(_FILES):
            history = catalog.history(ident(number))
            file, own_marks = history[0].after, {m for f, m in marks if f == ident(number)}
            assert file.md5 == (row(number)["md5hex"] if number in imported else None)
            assert file.content_scope is None
            assert set(file.extra or ()) == own_marks
            assert len(history) == 3 + (number in imported) + len(own_marks)
    did(_CROWDS, "of eight importers, an undo and three API writers")
    did("edits accepted through the API in those crowds", back_end.name, len(marks))


def test_two_resumes_of_one_job_apply_it_once(back_end, workload, chance, did):
    command = "import", workload.rows, "--rejects", "rejects.jsonl", "--rate", 2000
    unbroken = back_end.site(workload.loaded)
    Victim(unbroken, *command).end(3)
    for _ in range(sized(1, 8)):
        site = back_end.site(workload.loaded)
        moment = Moment(chance.choice(["reading rows", "applying"]), chance.randint(1, 3))
        Victim(site, *command).reach(moment).strike(SIGKILL).end(-SIGKILL)
        resumes = [Victim(site, "resume", 2) for _ in range(2)]
        endings = [resume.end(1, 3).stderr for resume in resumes]
        idle = "running in another process", "nothing to resume"
        assert sorted(any(words in ending for words in idle) for ending in endings) == [False, True]
        assert_same(site.state(), unbroken.state())
        did(_CROWDS, "of two resumes of one job")


def test_loads_that_race_to_create_a_catalog_add_each_file_once(back_end, workload, did):
    for _ in range(sized(1, 5)):
        site = back_end.site()
        loads = [Victim(site, "load", workload.dump, "--json") for _ in range(4)]
        inserted = sum(json.loads(one.end(0).stdout)["counts"].get("insert", 0) for one in loads)
        state = site.state()
        assert inserted == len(state["files"]) == len(set(workload.dump.read_text().splitlines()))
        assert state["on disk"] == {}
        did(_CROWDS, "of four loads into a catalog that is not yet there")


def test_an_undo_and_a_resume_of_one_job_never_both_go_ahead(back_end, workload, chance, did):
    original = back_end.site(workload.loaded).state()["files"]
    for _ in range(sized(1, 10)):
        site = back_end.site(workload.loaded)
        victim = Victim(site, "import", workload.rows, "--rate", 2000)
        victim.reach(Moment("applying", 2)).strike(SIGKILL).end(-SIGKILL)
        site.wait_for_quiet()
        commands = chance.sample([("undo", 2), ("resume", 2)], 2)
        rivals = {args[0]: Victim(site, *args) for args in commands}
        rivals["resume"].end(1, 3)
        if rivals["undo"].end(0, 1).status:
            assert "running" in rivals["undo"].stderr
            is_begun = len(site.verified_jobs()) == 3
            Victim(site, *(("resume", 3) if is_begun else ("undo", 2))).end(0)
        state = site.state()
        assert state["files"] == original
        assert state["on disk"] == {}
        did(_CROWDS, "of an undo and a resume of one job")
