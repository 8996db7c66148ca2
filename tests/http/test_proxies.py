"""Every client goes through the proxy that the environment names. Only it knows these hosts."""

from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from filemend._http.policy import proxy_for
from tests.support.finders import find, live_finder, paper, sha1, wanted, wayback_finder
from tests.support.relays import ForwardProxy
from tests.support.samples import dumped, row, write_jsonl
from tests.support.stale_fatcat import StaleFatcat
from tests.support.wayback import Site, Wayback, certificate, redirect

PAPER = paper("one")


@pytest.fixture
def proxy(monkeypatch, names):
    with ForwardProxy({}) as running:
        monkeypatch.setenv("HTTP_PROXY", running.url)
        yield running


@pytest.fixture
def site(proxy):
    with Site() as running:
        proxy.ports["journal.test"] = running.port
        running.serve("/a", PAPER)
        yield running


@pytest.mark.parametrize(
    ("variables", "host", "expected"),
    [
        ({"HTTPS_PROXY": "http://p.test:1"}, "a.test", "http://p.test:1"),
        (
            {"HTTPS_PROXY": "http://p.test:1", "https_proxy": "q.test:2"},
            "a.test",
            "http://q.test:2",
        ),
        ({"HTTP_PROXY": "http://p.test:1"}, "a.test", None),
        ({"HTTPS_PROXY": "p.test", "NO_PROXY": "b.test, .a.test"}, "www.a.test", None),
        ({"HTTPS_PROXY": "p.test", "no_proxy": "a.test:443"}, "a.test", None),
        ({"HTTPS_PROXY": "p.test", "NO_PROXY": "a.test"}, "data.test", "http://p.test"),
        ({"HTTPS_PROXY": "p.test"}, "localhost", None),
        ({"HTTPS_PROXY": "p.test"}, "::1", None),
    ],
)
def test_the_environment_chooses_the_proxy(monkeypatch, variables, host, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("https", host, 443) == expected


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_source_is_read_through_it_and_only_it_sees_its_password(filemend, proxy, scheme):
    pem, tls = certificate(filemend.folder, "journal.test")
    proxy.credentials = b64encode(b"curator:secret").decode()
    variable, url = f"{scheme}_proxy", f"{scheme}://journal.test/a"
    filemend.env |= {
        "SSL_CERT_FILE": str(pem),
        variable: proxy.url.replace("//", "//curator:secret@"),
    }
    with Site(tls=tls if scheme == "https" else None) as site:
        proxy.ports["journal.test"] = site.port
        site.serve("/a", PAPER)
        assert filemend.lines("scan", url)[0]["sha1hex"] == sha1(PAPER)
    assert scheme == "http" or proxy.credentials not in repr(site.log)


def test_a_wayback_service_is_reached_through_it_and_its_refusal_is_no_lasting_miss(proxy):
    with Wayback() as wayback:
        proxy.ports["archive.test"] = wayback.port
        file = wanted(PAPER, wayback.add("http://journal.test/a", "20170922010835", PAPER))
        proxy.credentials = "other"
        miss = find(wayback_finder("http://archive.test"), file)
        assert (miss.outcome, "the proxy fails: 407" in miss.reason) == ("passing-error", True)
        proxy.credentials = None
        assert find(wayback_finder("http://archive.test"), file).sha1 == sha1(PAPER)


def test_a_fatcat_server_is_reached_through_it(filemend, proxy):
    rows = write_jsonl(filemend.folder / "rows.jsonl", map(row, range(4)))
    with StaleFatcat(map(dumped, range(4))) as fatcat:
        proxy.ports["api.test"] = urlsplit(fatcat.api).port
        filemend.env |= {
            "http_proxy": proxy.url,
            "FILEMEND_ALLOW_HTTP": "other.test, API.test",
            "FATCAT_API_AUTH_TOKEN": fatcat.add_editor("backfill-bot", admin=True),
            "FILEMEND_CONTACT": "me@example.org",
        }
        job = filemend.json("import", rows, "--catalog", "http://api.test/v0")
    assert job["counts"] == {"total": 4, "update": 4}
    assert all(" (me@example.org)\r\n" in head for head in proxy.log)


def test_the_live_web_is_reached_through_it(site):
    assert find(live_finder(allowed=[]), wanted(PAPER, "http://journal.test/a")).size


@pytest.mark.parametrize("host", ["inner.test", "inner.test.", "wiki", "wiki.internal", "127.1"])
def test_the_address_guard_holds_through_it_after_a_redirect_too(proxy, site, names, host):
    names["inner.test"] = ["127.0.0.1"] * 2
    proxy.ports[host] = site.port
    site.serve("/moved", redirect(f"http://{host}/a"))
    for url in f"http://{host}/a", "http://journal.test/moved":
        assert find(live_finder(allowed=[]), wanted(PAPER, url)).outcome == "blocked"
    assert [seen.path for seen in site.log] == ["/moved"]


def test_a_proxy_of_another_kind_is_named_and_not_repeated(filemend):
    filemend.env["https_proxy"] = "socks5://curator:secret@127.0.0.1:1"
    message = filemend("scan", "https://journal.test/a", status=2).stderr
    assert "names no HTTP proxy" in message
    assert "secret" not in message


def test_a_token_does_not_cross_the_network_in_clear(filemend, proxy):
    rows = write_jsonl(filemend.folder / "rows.jsonl", map(row, range(4)))
    command = "import", rows, "--catalog", "http://api.test/v0"
    with StaleFatcat(map(dumped, range(4))) as fatcat:
        proxy.ports["api.test"] = urlsplit(fatcat.api).port
        token = fatcat.add_editor("backfill-bot", admin=True)
        filemend.env |= {"http_proxy": proxy.url, "FATCAT_API_AUTH_TOKEN": token}
        assert filemend.json(*command, "--dry-run")["counts"] == {"total": 4, "update": 4}
        assert "Use https, or set FILEMEND_ALLOW_HTTP" in filemend(*command, status=1).stderr
    assert proxy.log
    assert token not in repr(proxy.log)


@pytest.mark.parametrize(
    "url", ["http://ann:secret@journal.test/a", "http://journal.test/a?token=secret"]
)
def test_nor_does_a_sources_password_or_token(filemend, proxy, site, url):
    site.serve("/a?token=secret", PAPER)
    filemend.env |= {"http_proxy": proxy.url}
    said = filemend("scan", url, status=1).stderr
    assert ("FILEMEND_ALLOW_HTTP=journal.test" in said, "secret" in said) == (True, False)
    assert proxy.log == []
    filemend.env |= {"FILEMEND_ALLOW_HTTP": "journal.test"}
    assert filemend.lines("scan", url)[0]["sha1hex"] == sha1(PAPER)


def test_nor_does_a_token_that_a_redirect_repeats(filemend, proxy, site):
    pem, tls = certificate(filemend.folder, "secure.test")
    filemend.env |= {"SSL_CERT_FILE": str(pem), "http_proxy": proxy.url, "https_proxy": proxy.url}
    with Site(tls=tls) as secure:
        proxy.ports["secure.test"] = secure.port
        secure.serve("/a?token=secret", redirect("http://journal.test/a?token=secret"))
        secure.serve("/b?token=secret", redirect("http://journal.test/a"))
        filemend("scan", "https://secure.test/a?token=secret", status=1)
        assert filemend.lines("scan", "https://ann:pw@secure.test/b?token=secret")
    assert "secret" not in repr(site.log)
    assert "Authorization" not in repr(site.log)
