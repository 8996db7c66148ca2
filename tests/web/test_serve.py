import signal
import socket

from tests.support.api import Client, serving
from tests.support.postgres import PASSWORD, Postgres
from tests.support.server import Server


def test_it_creates_no_catalog(filemend):
    assert "no catalog" in filemend("serve", "--port", 0, status=1).stderr
    assert not list(filemend.folder.iterdir())


def test_a_port_in_use_is_explained(filemend):
    filemend("init")
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        message = filemend("serve", "--port", port, status=1).stderr
    assert f"port {port}: Address already in use" in message


def test_it_stops_quietly_and_starts_again_on_the_same_port(filemend):
    filemend("init")
    with Server(filemend.folder / "catalog.db") as server:
        for stop in signal.SIGINT, signal.SIGTERM:
            assert Client(server.api).get("/health")["success"]
            server.process.send_signal(stop)
            assert server.process.wait(30) == 130
            server.start()
        assert all(line.startswith("Serving") for line in server.log.splitlines() if line)


def test_an_accepted_edit_outlasts_a_killed_server(tmp_path):
    with serving(str(tmp_path / "catalog.db")) as served:
        file = served.admin.new_file()
        served.server.kill()
        served.server.start()
        assert served.stranger.get(f"/file/{file['ident']}") == file


def test_it_outlasts_a_database_that_stops_or_turns_read_only(postgres):
    with Postgres("fsync=off") as database:
        location = database.new_database()
        with serving(location) as served:
            file = served.admin.new_file()
            read_only = "ALTER SYSTEM SET default_transaction_read_only = on"
            database.execute(location, read_only)
            database.stop()
            assert served.stranger.refusal("GET", "/health") == "500 InternalError"
            database.start()
            assert served.stranger.get(f"/file/lookup?sha1={file['sha1']}") == file
            assert served.admin.refusal("POST", "/editgroup", {}) == "500 DatabaseReadOnly"
            assert "read-only" in served.server.log
            assert PASSWORD not in served.server.log
