"""A proxy that says nothing of itself does not make its visitors this machine's."""

import os
import pwd
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import urllib3

from filemend import Catalog
from filemend._web import local_peers
from tests.support.needs import need_program
from tests.support.server import Server

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be other users")

CONFIGURATION = """
daemon off; pid nginx.pid; error_log stderr; {user}
events {{}}
http {{
    access_log off;
    client_body_temp_path proxy; proxy_temp_path proxy; fastcgi_temp_path proxy;
    uwsgi_temp_path proxy; scgi_temp_path proxy;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {url}; proxy_http_version {version}; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server without options, and a token for it."""
    location = tmp_path_factory.mktemp("proxied") / "catalog.db"
    with Catalog(location, create=True) as catalog:
        catalog.add_editor("guest")
        token = catalog.issue_token("guest")
    with Server(location) as server:
        yield server, token


@contextmanager
def nginx(folder, url, version, user):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    text = CONFIGURATION.format(port=port, url=url, version=version, user=user)
    (folder / "nginx.conf").write_text(text)
    command = [need_program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None and not (folder / "nginx.pid").exists():
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def status(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False).status


@pytest.mark.parametrize(
    ("version", "user"),
    [("1.0", "user root;"), pytest.param("1.1", "user www-data;", marks=needs_root)],
)
def test_a_visitor_through_a_plain_proxy_pass_must_sign_in(served, tmp_path, version, user):
    server, token = served
    with nginx(tmp_path, server.url, version, user) as url:
        assert (status(f"{url}/files.csv"), status(f"{url}/v0/changelog")) == (303, 401)
        assert status(f"{url}/files.csv", Authorization=f"Bearer {token}") == 200
    assert status(f"{server.url}/files.csv") == 200


@pytest.mark.parametrize("header", ["Via", "X-Forwarded-Proto"])
def test_any_header_that_a_proxy_adds_tells_of_it(served, header):
    assert status(f"{served[0].url}/files.csv", **{header: "https"}) == 303


@needs_root
@pytest.mark.parametrize(("shell", "is_service"), [("/bin/bash", False), ("/bin/false", True)])
def test_another_person_on_this_machine_is_no_service(monkeypatch, shell, is_service):
    uid = 61_001 + is_service
    account = pwd.struct_passwd(("ann", "x", uid, uid, "", "/home/ann", shell))
    monkeypatch.setattr(pwd, "getpwuid", {uid: account}.__getitem__)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        os.fchown(client.fileno(), uid, uid)
        client.connect(server.getsockname())
        ends = client.getsockname(), server.getsockname()
        assert local_peers._owner_of(*ends) == uid
        assert local_peers.is_another_service(*ends) == is_service
