"""`replicate` in workers: on this machine, and on a cluster whose workers die or lack a volume."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from filemend import Catalog, FilemendError, Notice
from filemend._fixity.replicate import copying, dispatching
from filemend._model.repair import SET_ASIDE, UNFINISHED
from filemend._sources.storage import web_session
from filemend._system.cluster import WorkerPool
from filemend._system.processes import WorkerDiedError, Workers
from tests.support.access import ALICE
from tests.support.buckets import Bucket, bucket  # noqa: F401 - a fixture
from tests.support.catalogs import digest
from tests.support.dask_cluster import running_cluster
from tests.support.disks import mounted_disk
from tests.support.folders import put, rot, tree
from tests.support.minio import environment_for
from tests.support.remote_files import s3_server

FILES = {f"{n % 2}/{n % 3}/{n}": f"file {n} " * 5000 for n in range(24)}
_BYTES = sum(map(len, FILES.values()))


@pytest.fixture
def own(filemend, monkeypatch):
    monkeypatch.setattr(copying, "_MOST_FILES", 5)
    folder, events = filemend.folder, []
    with Catalog(folder / "catalog.db", create=True, watch=events.append) as catalog:
        filemend.env["FILEMEND_CATALOG"] = str(folder / "catalog.db")
        catalog.load(drive := put(folder / "drive", FILES))
        yield SimpleNamespace(
            catalog=catalog,
            drive=drive,
            copy=folder / "copy",
            notices=lambda: [one.message for one in events if isinstance(one, Notice)],
        )


def through(monkeypatch, call):
    """Each share goes to `call(run)`, where `run()` has a real worker process write it."""

    @contextmanager
    def pool(scheduler):
        with Workers(2) as workers, ThreadPoolExecutor(1) as thread:

            class Relay(Executor):
                def submit(self, *given):
                    return thread.submit(call, lambda: workers.submit(*given))

            yield WorkerPool(Relay(), 2)

    monkeypatch.setattr(web_session, "worker_pool", pool)


def assert_is_mirror(own, copy, aside=None):
    assert tree(copy) == tree(own.drive) | (aside or {})
    assert list(copy.rglob(f"*{UNFINISHED}")) == []
    for folder in filter(os.path.isdir, [own.drive, *own.drive.rglob("*")]):
        twin = (copy / folder.relative_to(own.drive)).stat()
        assert (twin.st_mode, twin.st_mtime_ns) == (
            folder.stat().st_mode,
            folder.stat().st_mtime_ns,
        )
    assert own.catalog.replicate("drive", copy).counts == {"total": 0}
    assert own.catalog.audit().passed
    assert own.catalog.verify() == []


def written_by(process):
    return psutil.Process(process.pid).io_counters().write_chars


def test_local_workers_copy_and_the_command_judges_what_they_cannot(own):
    put(own.drive, {"z/twin": FILES["0/0/0"]})
    (own.drive / "link").symlink_to("z/twin")
    own.catalog.load(own.drive)
    put(own.copy, {"1/1/1": "theirs"})
    rot(own.drive / "0/0/0")
    job = own.catalog.replicate("drive", own.copy)
    assert job.counts == {"total": 27, "written": 25, "refused": 1, "damaged": 1}
    assert not any("A worker" in one for one in own.notices())
    assert (own.copy / "link").is_symlink()
    (own.copy / "1/1/1").unlink()
    own.catalog.audit()
    own.catalog.repair()
    own.catalog.replicate("drive", own.copy)
    assert tree(own.copy)["0/0/0"] == FILES["0/0/0"].encode()
    assert own.catalog.audit().passed


def test_a_share_that_is_written_twice_at_once_gives_one_mirror(own, monkeypatch):
    def twice(run):
        first, second = run(), run()
        return first.result() and second.result()

    through(monkeypatch, twice)
    assert own.catalog.replicate("drive", own.copy).counts.keys() <= {"total", "written", "adopted"}
    put(own.drive, {name: f"newer {name}" for name in FILES})
    own.catalog.audit(own.drive, accept=["edited"])
    assert own.catalog.replicate("drive", own.copy).counts.keys() <= {"total", "written", "adopted"}
    aside = {name: held for name, held in tree(own.copy).items() if name.endswith(SET_ASIDE)}
    assert set(aside.values()) >= {one.encode() for one in FILES.values()}
    assert_is_mirror(own, own.copy, aside)


def test_what_a_dead_worker_has_left_is_finished_and_tidied(own, monkeypatch):
    deaths = [WorkerDiedError()]

    def die_once(run):
        report = run().result()
        if deaths:
            (own.copy / f"0/0/.0123456789abcdef{UNFINISHED}").write_text("half")
            raise deaths.pop()
        return report

    through(monkeypatch, die_once)
    job = own.catalog.replicate("drive", own.copy)
    assert job.counts == {"total": 24, "written": 19, "adopted": 5}
    assert_is_mirror(own, own.copy)


def test_a_copy_that_the_command_cannot_see_is_not_taken_on_trust(own, monkeypatch):
    lost = [own.copy / "1/1/1"]

    def elsewhere(run):
        report = run().result()
        if lost and lost[0].exists():
            lost.pop().unlink()
        return report

    through(monkeypatch, elsewhere)
    assert own.catalog.replicate("drive", own.copy).counts == {"total": 24, "written": 24}
    assert any("not to be seen here" in one for one in own.notices())
    assert_is_mirror(own, own.copy)


def test_a_cluster_writes_folders_and_objects(own, filemend, bucket):  # noqa: F811
    with running_cluster(filemend.folder / "cluster", filemend.env) as cluster:
        worker = cluster.add_worker()
        own.catalog.replicate("drive", own.copy, scheduler=cluster.address)
        assert written_by(worker) > _BYTES
        read = psutil.Process(worker.pid).io_counters().read_bytes
        result = filemend("replicate", "drive", f"{bucket.url}/off", "--scheduler", cluster.address)
        assert psutil.Process(worker.pid).io_counters().read_bytes - read > _BYTES * 0.9
    assert "could not" not in result.stderr + str(own.notices())
    assert bucket.types().keys() == {f"off/{name}" for name in FILES}
    assert tree(own.copy) == tree(own.drive)
    assert filemend.json("audit")["counts"]["intact"] == 3 * len(FILES)


def test_a_worker_writes_nothing_to_a_namesake_of_the_bucket(own, filemend, bucket):  # noqa: F811
    with s3_server(bucket.name, {}) as other:
        elsewhere = environment_for(other["AWS_ENDPOINT_URL"])
        with running_cluster(filemend.folder / "cluster", filemend.env | elsewhere) as cluster:
            cluster.add_worker()
            result = filemend("replicate", "drive", bucket.url, "--scheduler", cluster.address)
        client = Bucket(other["AWS_ENDPOINT_URL"]).client
        assert client.list_objects_v2(Bucket=bucket.name)["KeyCount"] == 0
    assert "does not reach the same bucket" in result.stderr
    assert bucket.types().keys() == FILES.keys()


def test_a_worker_neither_writes_nor_judges_where_its_volume_is_not_mounted(own, filemend):
    folder = filemend.folder
    # The worker has folders of the same names there, and other bytes.
    with mounted_disk(folder) as disk, running_cluster(folder / "cluster") as cluster:
        beneath = put(folder / "beneath", {f"source/{name}": "other" for name in FILES})
        for name in FILES:
            (beneath / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        before = tree(beneath)
        own.catalog.load(source := put(disk.path / "source", {name: name for name in FILES}))
        hide = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        cluster.add_worker("unshare", "--mount", "sh", "-c", hide, "-", beneath, disk.path)
        for volume, copy in (own.drive, disk.path / "copy"), (source, own.copy):
            job = own.catalog.replicate(volume, copy, scheduler=cluster.address)
            assert job.counts == {"total": 24, "written": 24}
            assert tree(copy) == tree(volume)
        assert tree(beneath) == before
        assert sum("lacks the volume" in one for one in own.notices()) == 2
        assert own.catalog.audit().passed


def test_a_worker_of_another_user_writes_nothing(own, monkeypatch):
    monkeypatch.setattr(dispatching, "os", SimpleNamespace(geteuid=lambda: ALICE))
    assert own.catalog.replicate("drive", own.copy).counts == {"total": 24, "written": 24}
    assert sum("runs as another user" in one for one in own.notices()) == 1


def test_a_job_that_fails_in_a_commit_holds_no_folder_while_its_error_is_kept(own, monkeypatch):
    def interrupt(*given):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:  # noqa: PT012
        patch.setattr(copying.Copier, "record", interrupt)
        own.catalog.replicate("drive", own.copy)
    assert own.catalog.resume(2).counts.keys() <= {"total", "written", "adopted"}, kept
    assert_is_mirror(own, own.copy)


def test_a_wrong_scheduler_makes_no_mirror(own):
    with pytest.raises(FilemendError, match="no scheduler's address"):
        own.catalog.replicate("drive", own.copy, scheduler="ftp://127.0.0.1:1")
    assert not own.copy.exists()
    assert len(own.catalog.jobs()) == 1


def test_batches_of_identical_files_are_committed_together(own, monkeypatch):
    """Each commit reads all their locations, so one for each batch would be quadratic."""
    own.catalog.load(put(own.drive, {f"same/{n:03}": "same" for n in range(200)}))
    commits, record = [], copying.Copier.record

    def stop_at_the_second_of_them(copier, result):
        if any("/same/" in one.path for one in result.batch.transfers):
            commits.append(result.batch.size)
            if len(commits) == 2:
                raise KeyboardInterrupt
        record(copier, result)

    monkeypatch.setattr(copying.Copier, "record", stop_at_the_second_of_them)
    with pytest.raises(KeyboardInterrupt):
        own.catalog.replicate("drive", own.copy)
    job = own.catalog.resume(own.catalog.jobs()[0].id)
    assert job.counts["written"] + job.counts["adopted"] == job.counts["total"] == 224
    assert len(commits) <= 5
    assert tree(own.copy) == tree(own.drive)
    assert {
        one.result for one in own.catalog.locations(digest("same")) if one.volume == "copy"
    } == {"intact"}
    assert own.catalog.audit().counts == {"total": 448, "intact": 448}
    assert own.catalog.verify() == []
