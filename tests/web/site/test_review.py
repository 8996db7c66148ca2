"""Accepting, rejecting, dropping and commenting."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from filemend import Catalog, JobOptions
from tests.support.samples import pdf
from tests.support.site_visitor import Visitor
from tests.support.site_world import World, ident, interrupt


@pytest.fixture
def world(location, tmp_path):
    """Job 2 waits for review, with three editgroups of two edits."""
    with closing(World(location, tmp_path)) as world:
        world.load(range(8))
        world.mend(range(6), submit=True, batch_size=2)
        yield world
        assert world.catalog.verify() == []


def test_a_whole_job_is_accepted_once(world, admin):
    review = admin.get("/").follow(".notice a")
    elsewhere = admin.get("/review")
    assert len(review.texts("#job-2 .edit")) == 3
    assert review.submit("Accept the whole job").path == "/job/2"
    admin.await_state("/job/2", "done")
    assert world.complete() == 6
    assert "Nothing waits" in admin.get("/review").text()
    assert "it is done" in elsewhere.submit("Accept the whole job", status=409).text()


def test_a_rejected_job_changes_nothing_and_offers_no_undo(world, admin):
    page = admin.get("/job/2").submit("Reject the whole job")
    assert page.text("#state") == "rejected"
    assert "/job/2/undo" not in page.links()
    assert "changed nothing" in admin.get("/job/2/undo", status=409).text()
    assert world.complete() == 0


def test_editgroups_are_decided_one_by_one_until_the_job_is_done(world, admin):
    page = admin.get("/job/2").follow("#review a").follow("tbody th a")
    page = page.submit("Accept this editgroup")
    assert page.text("#state") == "accepted"
    page = page.follow("a:-soup-contains('next waiting')").submit("Reject this editgroup")
    assert page.text("#state") == "rejected"
    assert "1 of 3 editgroups to decide; 1 accepted, 1 rejected" in admin.get("/job/2").text()
    page = page.follow("a:-soup-contains('next waiting')").submit("Drop this edit")
    assert page.text("#edits h2") == "1 edit"
    page.submit("Accept this editgroup")
    assert admin.get("/job/2").text("#state") == "done"
    assert world.complete() == 3
    assert admin.get("/job/2/undo").texts("#forecast dd") == ["3", "0"]


def test_a_conflict_is_explained_and_dropping_its_edit_ends_it(world, admin):
    later = world.edit(3, mimetype="text/plain")
    assert f"{ident(3)} was changed by curator" in admin.get("/review").text(".notice.bad")
    admin.get("/job/2").submit("Accept the whole job")
    page = admin.await_state("/job/2", "submitted").follow("#review .notice a")
    assert world.complete() == 4
    assert "was application/pdf → now text/plain" in page.text("#conflict")
    assert f"/editgroup/{later}" in page.links("#conflict a")
    assert "Accept this editgroup" not in page.texts("button")
    assert "Accept the whole job" not in admin.get("/job/2").texts("button")
    assert not page.texts(".same")
    page.submit("Drop this edit", within="#conflict").submit("Accept this editgroup")
    assert (world.complete(), world.file(3).mimetype) == (5, "text/plain")
    assert world.catalog.job(2).state == "done"


def test_a_conflict_says_when_both_edits_are_the_same(world, admin):
    world.mend([3])
    job = admin.get("/job/2")
    assert "in just the same way" in job.text(".notice.bad")
    assert "Both edits are the same" in job.follow(".notice.bad a").text("#conflict")


def test_an_interrupted_jobs_editgroup_has_no_button_and_says_why(world, admin):
    submit = JobOptions(submit=True)
    interrupt(
        world, lambda catalog: catalog.set("content_scope=abstract", all=True, options=submit)
    )
    page = admin.get(f"/editgroup/{world.editgroups(3)[0]}")
    assert page.texts("main button") == ["Comment"]
    assert "it is interrupted" in page.text("#refusal")


def test_each_pair_of_types_shows_its_decision_and_is_accepted_alone(world, admin):
    claims = ["text/csv", "image/gif", "image/png"] * 20
    files = [(pdf(number), claim) for number, claim in enumerate(claims)]
    job = world.backfill(files, first=100, submit=True, batch_size=7)
    path = f"/job/{job}"

    def decisions():
        rows = admin.current(path).soup.select("#corrections tbody tr")
        return {
            row.th.text.split()[0]: " ".join(row.select_one(".decided").text.split())
            for row in rows
        }

    def types():
        return Counter(world.file(number).mimetype for number in range(100, 160))

    def press(label, old):
        return admin.current(path).submit(label, within=f"tr:-soup-contains('{old}')")

    assert decisions() == dict.fromkeys(claims, "waiting")
    world.edit(101, extra={"newer": True})
    page = press("Accept this pair", "image/gif")
    assert page.text(".closing").endswith("from image/gif to application/pdf. Left 1 in conflict.")
    assert types() == {"application/pdf": 19, "image/gif": 1, "text/csv": 20, "image/png": 20}
    listed = [link for one in page.pages() for link in one.links("#edits header > a")]
    assert sorted(listed) == sorted(f"/file/{ident(number)}" for number in range(100, 160))
    assert world.catalog.verify() == []

    press("Drop all these edits", "text/csv")
    admin.get(path).submit("Drop all conflicting edits").submit("Accept the whole job")
    admin.await_state(path, "done")
    assert decisions() == {
        "text/csv": "dropped",
        "image/gif": "19 accepted 1 dropped",
        "image/png": "accepted",
    }
    assert world.catalog.undo(job).counts == {"total": 39, "update": 39}
    assert types() == Counter(claims)


def test_editgroups_from_the_api_wait_in_pages_and_can_be_accepted(world, admin):
    waiting = [world.edit(7, accept=False, extra={"try": number}) for number in range(12)]
    pages = list(admin.get("/review").pages())
    listed = [link[-26:] for page in pages for link in page.links("[id^=editgroup] h2 a")]
    assert listed == waiting
    pages[1].submit("Accept this editgroup")
    assert world.file(7).extra == {"try": 10}


def test_any_editor_may_comment_and_reviewers_see_it(world, server, visitor):
    editgroup = world.editgroups(2)[1]
    for number in range(20):
        world.comment(editgroup, f"Note {number}.")
    editor = Visitor(server).sign_in(world.tokens["cataloguer"])
    page = editor.get(f"/editgroup/{editgroup}").submit("Comment", comment="Looks right.")
    assert [len(one.texts(".comment")) for one in page.pages()] == [20, 1]
    for path in "/review", "/job/2", "/editor/cataloguer":
        assert visitor.get(path).text(".comment .prose") == "Looks right."


def test_an_acceptance_shows_its_progress_and_resumes_if_it_is_cut_short(world, admin):
    seen = []

    def look_and_stop(event):
        seen.append(admin.get("/job/2"))
        raise KeyboardInterrupt

    with Catalog(world.location, watch=look_and_stop) as catalog, pytest.raises(KeyboardInterrupt):
        catalog.accept(2)
    assert seen[0].text("#state") == "accepting"
    assert "3 of 3 editgroups reviewed" in seen[0].text("#progress")
    admin.await_state("/job/2", "interrupted").submit("Resume")
    admin.await_state("/job/2", "done")
    assert world.complete() == 6


def test_an_editgroup_that_has_changed_since_it_was_shown_is_not_accepted(world, admin):
    editgroup = world.edit(6, accept=False, mimetype="text/plain")
    shown = admin.get("/review")
    with world.editing("cataloguer") as changes:
        changes.submit_editgroup(editgroup, False)
        changes.delete_file(editgroup, ident(7))
        changes.submit_editgroup(editgroup, True)
    assert "changed since you saw it" in shown.submit("Accept this editgroup", status=409).text()
    assert world.file(7).state == "active"


def test_all_conflicts_are_dropped_in_one_step_and_each_action_says_what_it_did(world, admin):
    for number in range(5):
        world.edit(number, mimetype="text/plain")
    world.catalog.accept(2)
    page = admin.await_state("/job/2", "submitted")
    assert "has skipped" in page.text("#skipped")
    page = page.submit("Drop all conflicting edits")
    assert "Dropped 5 edits" in page.text(".closing")
    assert "curator dropped 5 edits" in page.text("#decisions")
    assert admin.get("/job/2").texts(".closing") == []


def test_a_form_that_is_posted_twice_at_once_acts_once(world, admin):
    page = admin.get(f"/editgroup/{world.editgroups(2)[0]}")
    for label, values in ("Comment", {"comment": "Fine."}), ("Accept this editgroup", {}):
        with ThreadPoolExecutor(2) as threads:
            for click in [threads.submit(page.submit, label, **values) for _ in range(2)]:
                click.result()
    assert admin.get(page.path).texts(".comment .prose") == ["Fine."]


def test_typed_text_survives_another_button_and_an_ended_session(world, admin):
    page = admin.get(f"/editgroup/{world.editgroups(2)[0]}")
    page = page.submit("Drop this edit", comment="Half a thought")
    assert page.text("textarea") == "Half a thought"
    admin.session.cookies.pop("filemend_session")
    refusal = page.submit("Comment", status=403, comment="A whole one")
    page = refusal.follow(".actions a").submit("Sign in", token=world.tokens["curator"])
    assert page.text("textarea") == "A whole one"
    assert page.submit("Comment", comment="A whole one").text("textarea") == ""


def test_a_client_of_the_api_can_say_what_it_has_seen(world, server, visitor):
    editgroup = world.edit(6, accept=False, mimetype="text/plain")
    url = f"{server.url}/v0/editgroup/{editgroup}"
    (edit,) = visitor.session.get(url).json()["edits"]["files"]
    visitor.session.headers["authorization"] = f"Bearer {world.tokens['curator']}"
    for edits, status in (2, 409), (1, 200):
        seen = {"edits": edits, "last_edit": edit["edit_id"]}
        assert visitor.session.post(f"{url}/accept", params=seen).status_code == status
