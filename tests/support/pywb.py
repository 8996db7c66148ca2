"""A real pywb on loopback. `python -m tests.support.pywb` installs it, apart from the project."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.needs import ROOT, lacking

HOME = ROOT / ".tools" / "pywb"
# pywb imports pkg_resources, which later versions of setuptools lack.
REQUIREMENTS = ["pywb>=2.10,<2.11", "setuptools<81"]

# Serves on a free port, and ends at any attempt to reach another machine, or with its parent.
_SERVE = """
from gevent import monkey; monkey.patch_all()
import os, sys

port_pipe, sys.stdout = sys.stdout, sys.stderr

def only_loopback(event, args):
    if event == "socket.connect":
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        print("pywb tried to reach", host, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(only_loopback)
from gevent.pywsgi import WSGIServer
from gevent.socket import wait_read
from pywb.apps.frontendapp import FrontEndApp
from pywb.utils.geventserver import RequestURIWSGIHandler

server = WSGIServer(("127.0.0.1", 0), FrontEndApp(), handler_class=RequestURIWSGIHandler)
server.start()
print(server.server_port, file=port_pipe, flush=True)
wait_read(0)
os._exit(0)
"""


@contextmanager
def running_pywb(folder, collection, archives):
    """The URL of a collection that holds those archives."""
    if not (HOME / "bin" / "wb-manager").exists():
        lacking("pywb (python -m tests.support.pywb)")
    options = {"cwd": folder, "env": {}}
    for arguments in (["init", collection], ["add", collection, *archives]):
        manager = [HOME / "bin" / "wb-manager", *arguments]
        subprocess.run(manager, check=True, capture_output=True, **options)
    log = folder / "pywb.log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [HOME / "bin" / "python", "-c", _SERVE], stderr=errors, **pipes, **options
        ) as server,
    ):
        port = server.stdout.readline().decode().strip()
        assert port.isdigit(), log.read_text()
        yield f"http://127.0.0.1:{port}/{collection}"
    assert server.returncode == 0, log.read_text()


def install():
    subprocess.run([sys.executable, "-m", "venv", "--clear", HOME], check=True)
    subprocess.run([HOME / "bin" / "pip", "install", "--quiet", *REQUIREMENTS], check=True)


if __name__ == "__main__":
    install()
