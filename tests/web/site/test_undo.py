"""Undo with its preview, and work that goes on in the background."""

import re
import signal
import time
from contextlib import closing

import pytest

from benchmarks import workload
from filemend._tasks.undo import MOST_PREVIEWED, PREVIEW_SAMPLE
from tests.support.command import Command
from tests.support.site_world import World, ident, interrupt


@pytest.fixture
def world(location, tmp_path):
    with closing(World(location, tmp_path)) as world:
        yield world
        assert world.catalog.verify() == []


def test_an_undo_does_what_its_preview_says_and_can_be_undone(world, admin):
    world.load(range(10))
    world.mend(range(10))
    world.edit(7, mimetype="text/plain")
    world.merge(1, into=2)
    preview = admin.get("/job/2").follow("a[href$=undo]")
    assert preview.texts("#forecast dd") == ["9", "1", "1"]
    assert "mimetype has been edited since, by curator" in preview.text("#kept")
    assert sorted(preview.links("#kept .place a")) == sorted(f"/file/{ident(n)}" for n in (1, 7))
    assert (world.complete(), len(world.catalog.jobs())) == (9, 2)

    assert preview.submit("Undo this job", description="The wrong crawl.").path == "/job/3"
    admin.await_state("/job/3", "done")
    undo = world.catalog.job(3)
    assert undo.counts == {"total": 10, "update": 8, "partly-kept": 1, "kept": 1}
    assert (undo.editor, undo.description) == ("curator", "The wrong crawl.")
    assert (world.complete(), world.file(7).mimetype) == (0, "text/plain")
    assert "undone in part, by job 3" in admin.get("/job/2").text(".notice")
    assert preview.submit("Undo this job", description="The wrong crawl.").path == "/job/3"

    admin.get("/job/3/undo").submit("Undo this job")
    admin.await_state("/job/4", "done")
    assert world.complete() == 9


def test_a_preview_says_what_becomes_of_files_locations_and_volumes(world, admin):
    def forecast(job):
        preview = admin.get(f"/job/{job}/undo")
        return [*preview.texts("#forecast div")[:-1], *preview.texts(".note")]

    drive = world.drive({"a": b"one", "b": b"two", "c": b"two"})
    gone = "Volume drive: no longer loaded or audited."
    assert forecast(1) == ["Files to delete 2", "Locations to remove 3", gone]
    assert f"removed {drive}/c" in admin.get("/job/1/undo").texts("#changes del")
    back = "Volume drive: loaded and audited again."
    undo = world.catalog.undo(1).id
    assert forecast(undo) == ["Deleted files to bring back 2", "Locations to give back 3", back]

    world.load(range(2))
    world.merge(0, into=1)
    merge = world.catalog.history(ident(0))[0].editgroup.ident
    assert "Merged files to part again 1" in admin.get(f"/editgroup/{merge}/undo").text("#forecast")
    assert forecast(world.catalog.undo(merge).id) == ["Files to merge again 1"]


def test_a_second_tab_is_told_that_there_is_nothing_to_resume(world, admin):
    world.load(range(3))
    interrupt(world, lambda catalog: catalog.set("content_scope=abstract", all=True))
    first, second = admin.get("/job/2"), admin.get("/job/2")
    assert first.submit("Resume").text(".closing").startswith("Resumed job 2")
    assert "nothing to resume" in second.submit("Resume", status=409).text()
    admin.await_state("/job/2", "done")


def test_the_site_resumes_no_job_that_writes_files(world, admin, tmp_path):
    world.drive({"a": b"one"})
    interrupt(world, lambda catalog: catalog.replicate("drive", tmp_path / "copy"), "applying")
    page = admin.get("/job/2")
    assert "Resume" not in page.texts("button")
    assert "filemend resume 2" in page.text("#no-resume")
    admin.post("/job/2/resume", {"csrf": admin.csrf}, status=409)
    assert not (tmp_path / "copy/a").exists()


def test_one_editgroup_can_be_undone(world, admin):
    world.load(range(6))
    path = f"/editgroup/{world.editgroups(world.mend(range(6), batch_size=2))[1]}"
    admin.get(path).follow("a[href$=undo]").submit("Undo this editgroup")
    admin.await_state("/job/3", "done")
    assert world.complete() == 4
    assert admin.get(path).links(".notice a") == ["/job/3"]


@pytest.mark.parametrize(
    ("files", "batch_size"), [(2 * MOST_PREVIEWED, 2000), (20 * PREVIEW_SAMPLE, 1)]
)
def test_the_preview_of_a_large_undo_is_a_fair_sample_and_says_so(world, admin, files, batch_size):
    world.load(range(files), batch_size=batch_size)
    world.mend(range(files // 4))
    preview = admin.get("/job/1/undo")
    assert "from a sample of 400 files" in preview.text(".notice")
    deleted, kept = preview.texts("#forecast dd")
    assert int(re.sub(r"\D", "", deleted)) == pytest.approx(0.75 * files, abs=0.1 * files)
    assert int(re.sub(r"\D", "", kept)) == pytest.approx(0.25 * files, abs=0.1 * files)
    assert preview.text("#forecast dt") == "Files to delete"


def test_a_stopped_job_resumes_in_the_background_and_again_after_a_restart(
    world, server, admin, tmp_path
):
    world.load(range(60))
    rows = world.written(map(workload.row_line, range(60)))
    command = Command(tmp_path, FILEMEND_CATALOG=world.location)
    with command.start("import", rows, "--rate", 10) as process:
        deadline = time.monotonic() + 60
        while not world.complete() and time.monotonic() < deadline:
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        try:
            live = admin.get("/job/2")
        finally:
            process.kill()
    assert re.search(r"\d+ of 60 .* a second · about .* left", live.text("#progress"))
    assert live.soup.select("meta[http-equiv=refresh]")
    assert "/job/2/undo" not in live.links()

    stopped = admin.await_state("/job/2", "interrupted")
    assert not stopped.soup.select("meta[http-equiv=refresh]")
    running = stopped.submit("Resume")
    assert running.text("#state") == "running"
    assert not running.follow("a:-soup-contains(Pause)").soup.select("meta[http-equiv=refresh]")

    server.stop()
    server.start()
    stopped = admin.await_state("/job/2", "interrupted")
    assert world.complete() < 60
    stopped.submit("Resume")
    admin.await_state("/job/2", "done")
    assert world.catalog.job(2).counts == {"total": 60, "update": 60}
