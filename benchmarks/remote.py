"""Import over HTTP with added latency, against one connection that makes two calls a row.

Both talk to `filemend serve` through the same delaying proxy, each about files of its own. The
baseline looks a file up and sends its edit, and opens and accepts an editgroup for every hundred.
The import is timed as a whole process.
"""

import argparse
import json
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from benchmarks import workload
from tests.support.command import Command
from tests.support.proxy import Proxy
from tests.support.server import Server

TARGET = 8
_EDITGROUP = 100


def one_connection(api: str, token: str, numbers: range) -> float:
    """Mends these files a call at a time, and gives the seconds that it took."""
    connection = HTTPConnection(urlsplit(api).netloc)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def call(method, path, body=None):
        sent = None if body is None else json.dumps(body).encode()
        connection.request(method, f"/v0{path}", sent, headers)
        reply = connection.getresponse()
        answer = json.load(reply)
        assert reply.status in (200, 201), answer
        return answer

    started = time.perf_counter()
    for start in range(0, len(numbers), _EDITGROUP):
        editgroup = call("POST", "/editgroup", {})["editgroup_id"]
        for number in numbers[start : start + _EDITGROUP]:
            sha1, md5, sha256, size, mimetype = workload.values_of(number)
            file = call("GET", f"/file/lookup?sha1={sha1}")
            file |= {"md5": md5, "sha256": sha256, "size": size, "mimetype": mimetype}
            call("PUT", f"/editgroup/{editgroup}/file/{file['ident']}", file)
        call("POST", f"/editgroup/{editgroup}/accept")
    connection.close()
    return time.perf_counter() - started


def cpu_seconds(server: Server) -> dict[str, float]:
    """What each party has used so far. They share the cores, so this shows which one limits."""
    own, served = psutil.Process().cpu_times(), psutil.Process(server.process.pid).cpu_times()
    return {
        "client": own.children_user + own.children_system,
        "proxy": own.user + own.system,
        "server": served.user + served.system,
    }


def run(folder: Path, rows: int, baseline_rows: int, latency: float) -> dict:
    filemend = Command(folder)
    filemend("load", workload.dump(folder, rows + baseline_rows))
    filemend("editor", "add", "backfill-bot", "--bot", "--admin")
    token = filemend("editor", "token", "backfill-bot").stdout.strip()
    filemend.env["FATCAT_API_AUTH_TOKEN"] = token
    listing = workload.rows(folder, rows)

    with Server(folder / "catalog.db") as server, Proxy(server.api, latency=latency) as proxy:
        baseline = one_connection(proxy.api, token, range(rows, rows + baseline_rows))
        proxy.requests.clear()
        before, started = cpu_seconds(server), time.perf_counter()
        job = filemend.json("import", listing, "--catalog", proxy.api)
        seconds, after = time.perf_counter() - started, cpu_seconds(server)

    assert job["counts"] == {"total": rows, "update": rows}, job["counts"]
    assert filemend.json("status")["incomplete"] == 0
    ratio = (rows / seconds) / (baseline_rows / baseline)
    return {
        "latency_ms": latency * 1000,
        "rows": rows,
        "rows_per_second": round(rows / seconds, 1),
        "requests_per_row": round(len(proxy.requests) / rows, 2),
        "cpu_ms_per_row": {who: round((after[who] - before[who]) / rows * 1e3, 2) for who in after},
        "baseline_rows": baseline_rows,
        "baseline_rows_per_second": round(baseline_rows / baseline, 1),
        "ratio": round(ratio, 2),
        "target": TARGET,
        "met": ratio >= TARGET,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--baseline-rows", type=int, default=500)
    parser.add_argument("--latency-ms", type=float, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="filemend-remote-") as folder:
        result = run(Path(folder), options.rows, options.baseline_rows, options.latency_ms / 1000)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
