"""The flows in Chromium, and what only a browser can show: policy, keyboard, layout, colour."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks import workload
from tests.support.needs import need_program
from tests.support.relays import HttpsProxy
from tests.support.site_world import MARKUP, fill_with_markup, ident
from tests.support.wayback import certificate

OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# For each piece of text, the contrast of its colour with the first background behind it.
LOWEST_CONTRAST = """() => {
    const light = (colour) => {
        const [r, g, b] = colour.match(/[\\d.]+/g).map((part) => part / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
    };
    const withText = [...document.body.querySelectorAll("*")]
        .filter((element) => [...element.childNodes].some((node) => node.nodeValue?.trim()));
    return Math.min(...withText.map((element) => {
        const ratio = light(getComputedStyle(element).color) / light(behind(element));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = need_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFF_THE_NETWORK)


@pytest.fixture
def open_tab(browser, server):
    """Opens a tab, without scripts unless told. No page may break the policy or leave the site."""
    contexts, complaints, requests = [], [], []

    def open_tab(**options):
        contexts.append(
            browser.new_context(base_url=server.url, **{"java_script_enabled": False, **options})
        )
        tab = contexts[-1].new_page()
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("request", lambda request: requests.append(request.url))
        return tab

    yield open_tab
    for context in contexts:
        context.close()
    assert [text for text in complaints if "status of 40" not in text] == []
    assert [url for url in requests if not url.startswith(f"{server.url}/")] == []


def sign_in(tab, token, at="/"):
    tab.goto(at)
    tab.locator(".account").get_by_role("link", name="Sign in").click()
    tab.get_by_label("Token").fill(token)
    press(tab, "Sign in")
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
    return tab


def press(place, label):
    place.get_by_role("button", name=label, exact=True).first.click()


def test_a_file_is_found_and_its_history_read_by_keyboard_alone(world, open_tab):
    world.load(range(8))
    world.mend(range(8))
    tab = open_tab()
    tab.goto("/")
    tab.keyboard.press("Tab")
    expect(tab.locator(":focus")).to_have_text("Skip to the content")
    expect(tab.locator(":focus")).to_be_in_viewport()
    for _ in range(9):
        tab.keyboard.press("Tab")
    tab.keyboard.type(workload.sha1_of(7) + "\n")
    expect(tab.locator("main > p")).to_have_text(f"File {ident(7)}")
    expect(tab.locator("#history del")).to_have_text("was application/pdf")
    tab.get_by_role("link", name="job 2").press("Enter")
    tab.get_by_role("link", name="mimetype · 1").press("Enter")
    expect(tab.locator("#edits .edit")).to_have_count(1)


def test_an_admin_comments_drops_rejects_accepts_and_undoes(world, open_tab):
    world.load(range(6))
    first, second, _ = world.editgroups(world.mend(range(6), submit=True, batch_size=2))
    tab = sign_in(open_tab(), world.tokens["curator"], at=f"/editgroup/{first}")
    tab.get_by_label("Add a comment").fill("One of these\nis wrong.")
    press(tab, "Comment")
    expect(tab.locator(".comment")).to_contain_text("One of these is wrong.")
    tab.get_by_text("Drop…").first.click()
    press(tab, "Drop this edit")
    expect(tab.locator("#edits h2")).to_have_text("1 edit")

    tab.goto(f"/editgroup/{second}")
    expect(tab.get_by_text("Reject this editgroup")).to_be_hidden()
    tab.get_by_text("Reject…").press("Enter")
    press(tab, "Reject this editgroup")
    expect(tab.locator("#state")).to_have_text("rejected")

    tab.get_by_role("link", name="Review").click()
    press(tab, "Accept the whole job")
    expect(tab.locator("#state")).to_have_text("done")
    assert world.complete() == 3

    tab.get_by_role("link", name="Undo…").click()
    expect(tab.locator("#changes .edit")).to_have_count(3)
    press(tab, "Undo this job")
    expect(tab.locator("h1")).to_have_text("Job 3 · undo")
    expect(tab.locator("#state")).to_have_text("done")
    assert world.complete() == 0


def test_dropping_an_edit_keeps_the_place_on_the_page(world, open_tab):
    world.load(range(40))
    world.mend(range(40), submit=True)
    tab = sign_in(open_tab(), world.tokens["curator"], at="/job/2")
    tab.get_by_role("link", name="Next →").click()
    dropped, following = (tab.locator(f"#row-{at} > header > a").inner_text() for at in (12, 13))
    tab.locator("#row-12").get_by_text("Drop…").click()
    press(tab.locator("#row-12"), "Drop this edit")
    expect(tab.locator(".closing")).to_contain_text(dropped)
    expect(tab.locator("#edits").get_by_text(following)).to_be_in_viewport()


def test_behind_an_https_proxy_the_cookies_are_secure_and_buttons_work(
    world, server, browser, tmp_path
):
    world.load(range(2))
    world.mend(range(2), submit=True)
    _, tls = certificate(tmp_path, "127.0.0.1")
    with (
        HttpsProxy(server.port, tls) as proxy,
        browser.new_context(base_url=proxy.url, ignore_https_errors=True) as context,
    ):
        tab = sign_in(context.new_page(), world.tokens["curator"], at="/review")
        press(tab, "Accept the whole job")
        expect(tab.locator("#state")).to_have_text("done")
        assert tab.url == f"{proxy.url}/job/2"
        secure = {cookie["name"]: cookie["secure"] for cookie in context.cookies()}
    assert secure == {"filemend_form": True, "filemend_session": True, "filemend_browser": True}


def test_files_are_filtered_with_the_form_and_downloaded(world, open_tab):
    world.load(range(8))
    world.mend(range(5))
    tab = open_tab()
    tab.goto("/files")
    tab.get_by_label("Lacks").select_option("an MD5")
    press(tab, "Show files")
    expect(tab.locator("#files tbody tr")).to_have_count(3)
    with tab.expect_download() as download:
        tab.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 3


def test_a_button_is_refused_once_the_token_is_revoked(world, open_tab):
    world.load(range(2))
    world.mend(range(2), submit=True)
    tab = sign_in(open_tab(), world.tokens["curator"], at="/review")
    world.catalog.revoke_tokens("curator")
    press(tab, "Accept the whole job")
    expect(tab.locator("h1")).to_have_text("Not allowed")
    tab.get_by_role("link", name="Go back").click()
    expect(tab.locator("#state")).to_have_text("submitted")


@pytest.mark.parametrize("has_scripts", [False, True])
def test_a_running_job_is_followed_to_its_end(world, open_tab, on_each_back_end, has_scripts):
    world.load(range(20))
    rows = world.written(map(workload.row_line, range(20)))
    tab = open_tab(java_script_enabled=has_scripts)
    with on_each_back_end.start("import", rows, "--rate", 10) as process:
        while not world.complete():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        try:
            tab.goto("/job/2#edits")
            expect(tab.locator("#state")).to_have_text("running")
            tab.get_by_role("searchbox").fill("half a digest")
        finally:
            process.send_signal(signal.SIGCONT)
        expect(tab.locator("#state")).to_have_text("done")
    expect(tab.locator("#outcomes")).to_contain_text(re.compile(r"update\s*20"))
    if has_scripts:
        expect(tab.locator("input:focus")).to_have_value("half a digest")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_keeps_markup_as_text_fits_a_phone_and_can_be_read(world, open_tab, scheme):
    addresses = fill_with_markup(world)
    phone = {"width": 360, "height": 740}
    tab = open_tab(java_script_enabled=True, viewport=phone, color_scheme=scheme)
    sign_in(tab, world.tokens["curator"])
    for address in *addresses, f"/search?q={MARKUP}":
        tab.goto(address)
        assert "<img class=injected" in tab.locator("main").text_content(), address
        assert tab.locator("img, script").count() == 0, address
        assert tab.evaluate("document.documentElement.scrollWidth") <= phone["width"], address
        assert tab.evaluate(LOWEST_CONTRAST) >= 4.5, address
    red = int(re.search(r"\d+", tab.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_an_editors_page_leads_to_their_jobs_which_fit_a_tablet(world, open_tab):
    name = "W" * 25
    world.load(range(2), editor=name)
    world.mend(range(2))
    tab = open_tab(viewport={"width": 768, "height": 900})
    tab.goto(f"/editor/{name}")
    tab.get_by_role("link", name="All their jobs").click()
    expect(tab.locator("tbody th")).to_have_text(["1 · load"])
    card, table = (tab.locator(part).bounding_box() for part in (".card", ".list"))
    assert table["x"] + table["width"] <= card["x"] + card["width"] <= 768
