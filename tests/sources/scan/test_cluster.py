import json
import threading
from contextlib import contextmanager

import pytest

from filemend import Catalog, FilemendError, Notice
from filemend import scan as public_scan
from filemend._sources.scan.scanning import BatchLimits
from filemend._system import cluster as cluster_module
from tests.support import archives as make
from tests.support.dask_cluster import running_cluster
from tests.support.folders import put
from tests.support.remote_files import FileServer
from tests.support.scanning import scan

BODIES = [make.pdf(n, 5000) for n in range(40)]
RECORDS = [make.capture(f"http://a.org/{n}", body) for n, body in enumerate(BODIES)]


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path / "cluster") as cluster:
        yield cluster


@contextmanager
def scan_in_mid_read(filemend, cluster):
    """A running scan whose worker waits for a server, and the event that lets it go on."""
    reading, release = threading.Event(), threading.Event()

    def hold():
        reading.set()
        release.wait(60)

    with FileServer({"a.warc.gz": make.pack(RECORDS)[0]}) as server:
        server.before_get = hold
        process = filemend.start("scan", f"{server.url}/a.warc.gz", "--scheduler", cluster.address)
        try:
            assert reading.wait(60)
            yield process, release
        finally:
            release.set()
            process.kill()
            process.communicate()


def test_a_cluster_finds_what_the_local_pool_does(cluster, tmp_path, monkeypatch):
    make.write_archive(tmp_path / "crawl/a.warc.gz", [*RECORDS, b"noise", *RECORDS])
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "_SECONDS_FOR_A_WORKER", 0.2)
        with pytest.raises(FilemendError, match="no free worker"):
            scan(tmp_path / "crawl", scheduler=cluster.address)
    cluster.add_worker()
    cluster.add_worker()
    found = scan(tmp_path / "crawl", scheduler=cluster.address, limits=BatchLimits(bytes=30_000))
    assert len(found.observations) == 80
    assert found == scan(tmp_path / "crawl")


def test_a_killed_worker_costs_nothing_but_time(filemend, cluster):
    worker = cluster.add_worker()
    with scan_in_mid_read(filemend, cluster) as (process, release):
        worker.kill()
        worker.wait()
        assert b"has no worker. Waiting up to 2 min" in process.stderr.readline()
        release.set()
        cluster.add_worker()
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert [json.loads(line)["sha1hex"] for line in stdout.splitlines()] == list(
        map(make.sha1, BODIES)
    )


def test_every_command_stops_without_workers_and_ends_without_them(cluster, tmp_path, monkeypatch):
    """The last worker dies as soon as the cluster has been found to work."""
    old, new = (put(tmp_path / name, {"a": name, "b": "both"}) for name in ("old", "new"))
    notices, on_it = [], {"scheduler": cluster.address}
    check = cluster_module._check_workers

    def watch(event):
        notices.extend([event.message] if isinstance(event, Notice) else [])

    with Catalog(tmp_path / "catalog.db", create=True, watch=watch) as catalog:
        catalog.load(old)
        worker = cluster.add_worker()

        def check_and_kill(*given):
            check(*given)
            worker.kill()
            monkeypatch.setattr(cluster_module, "_check_workers", lambda *given: None)
            monkeypatch.setattr(cluster_module, "_SECONDS_FOR_A_WORKER", 0.1)

        monkeypatch.setattr(cluster_module, "_check_workers", check_and_kill)
        monkeypatch.setattr(cluster_module, "_SECONDS_BETWEEN_LOOKS", 0.05)
        for command in (
            lambda: catalog.replicate("old", tmp_path / "copy", **on_it),
            lambda: catalog.load(new, **on_it),
            lambda: catalog.backfill(old, **on_it),
            lambda: catalog.audit(old, **on_it),
            lambda: list(public_scan(old, watch=watch, **on_it)),
        ):
            notices.clear()
            with pytest.raises(FilemendError, match="no free worker"):
                command()
            assert "has no worker. Waiting" in notices[0]
        backfill, load, replicate, _ = catalog.jobs()
        assert {one.state for one in (backfill, load, replicate)} == {"failed"}
        assert catalog.resume(load.id).counts["total"] == 2
        assert "this machine goes on" in notices[-1]
        cluster.scheduler.kill()
        monkeypatch.setattr(cluster_module, "_SECONDS_TO_CONNECT", 0.2)
        assert catalog.resume(replicate.id).counts == {"total": 2, "written": 2}
        assert catalog.resume(backfill.id).state == "done"
        assert catalog.audit().passed


def test_a_lost_scheduler_is_a_clear_failure(filemend, cluster):
    cluster.add_worker()
    with scan_in_mid_read(filemend, cluster) as (process, _):
        cluster.scheduler.kill()
        stderr = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 1
    assert f"The scheduler at {cluster.address} is gone" in stderr
    assert "Traceback" not in stderr, stderr


def test_an_absent_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_SECONDS_TO_CONNECT", 0.2)
    with FileServer({}) as closed:
        address = closed.url.replace("http", "tcp")
    with pytest.raises(FilemendError, match=f"No Dask scheduler answers at {address}"):
        scan(tmp_path, scheduler=address)


@pytest.mark.parametrize(
    ("address", "advice"),
    [("ftp://127.0.0.1:1", "tcp://host:8786"), ("tls://127.0.0.1:1", "certificates")],
)
def test_an_unusable_address_is_wrong_usage(filemend, address, advice):
    assert advice in filemend("scan", ".", "--scheduler", address, status=2).stderr
