"""Jobs and the API share one history."""

import pytest

from filemend import JobOptions
from tests.support import samples
from tests.support.api import fresh_number


@pytest.fixture
def loaded(served, tmp_path):
    """The numbers of three files that lack values, and the rows that complete them."""
    numbers = [fresh_number() for _ in range(3)]
    served.catalog.load(samples.write_jsonl(tmp_path / "dump", map(samples.dumped, numbers)))
    return numbers, samples.write_jsonl(tmp_path / "rows", map(samples.row, numbers))


def submitted(served, rows):
    """A job's id, and its editgroups of one edit each."""
    options = JobOptions(submit=True, batch_size=1, editor=served.editor.name)
    job = served.catalog.import_(rows, options=options).id
    return job, [change.editgroup.ident for change in served.catalog.changes(job)]


def test_a_jobs_editgroups_and_evidence_show(served, stranger, loaded):
    (number, *_), rows = loaded
    dumped = samples.dumped(number)
    assert stranger.get(f"/file/lookup?sha1={dumped['sha1']}") == dumped
    job = served.catalog.import_(rows, options=JobOptions(description="Fill the gaps."))
    update, creation = stranger.get(f"/file/{dumped['ident']}/history")
    assert update["editgroup"]["description"] == "Fill the gaps."
    assert update["editgroup"]["extra"]["job"] == job.id
    assert update["edit"]["extra"] == served.catalog.history(dumped["ident"])[0].evidence
    assert update["edit"]["extra"]["line"] == 1
    assert update["edit"]["prev_revision"] == creation["edit"]["revision"] == dumped["revision"]


def test_a_loaded_revision_can_be_read_and_returned_to(served, admin, loaded):
    (number, *_), rows = loaded
    dumped = samples.dumped(number)
    served.catalog.import_(rows)
    assert admin.get(f"/file/rev/{dumped['revision']}")["urls"] == dumped["urls"]
    admin.apply(dumped["ident"], {"revision": dumped["revision"]})
    assert admin.get(f"/file/{dumped['ident']}") == dumped


def test_sending_a_loaded_file_back_changes_only_what_the_client_changed(served, admin, tmp_path):
    releases = ["2" + "a" * 25, "z" + "a" * 25]
    dumped = samples.dumped(fresh_number(), release_ids=releases)
    served.catalog.load(samples.write_jsonl(tmp_path / "dump", [dumped]))
    file = admin.get(f"/file/{dumped['ident']}")
    assert file["release_ids"] == releases[::-1]
    admin.apply(file["ident"], {**file, "size": 5})
    assert served.catalog.history(file["ident"])[0].diff == {"size": (None, 5)}


def test_accepting_a_jobs_last_editgroup_makes_the_job_done(served, admin, loaded):
    job, editgroups = submitted(served, loaded[1])
    for editgroup in editgroups:
        assert served.catalog.job(job).state == "submitted"
        admin.accept(editgroup)
    assert served.catalog.job(job).state == "done"


def test_a_jobs_editgroup_can_lose_an_edit_but_is_otherwise_fixed(served, admin, loaded):
    job, (ident, *_) = submitted(served, loaded[1])
    path = f"/editgroup/{ident}"
    assert admin.refusal("POST", f"{path}/file", {}, f"job {job}") == "400 BadRequest"
    for query in "", "?submit=false":
        assert admin.refusal("PUT", path + query, {"editgroup_id": ident}) == "400 BadRequest"
    (edit,) = admin.get(path)["edits"]["files"]
    admin.call("DELETE", f"{path}/file/edit/{edit['edit_id']}")
    assert served.catalog.accept(job).accepted == 3
    assert "md5" not in admin.get(f"/file/{edit['ident']}")
    assert served.catalog.undo(job).counts["update"] == 2


def test_a_rejected_editgroup_is_closed(served, admin, loaded):
    job, editgroups = submitted(served, loaded[1])
    served.catalog.reject(job)
    path = f"/editgroup/{editgroups[0]}"
    assert "rejected" in admin.get(path)
    assert admin.refusal("POST", f"{path}/accept", saying="rejected") == "400 BadRequest"
    waiting = admin.get("/editgroup/reviewable")
    assert not {one["editgroup_id"] for one in waiting} & set(editgroups)


def test_paging_by_time_misses_none_of_the_editgroups_of_one_commit(served, admin, loaded):
    _, editgroups = submitted(served, loaded[1])
    seen = [admin.get(f"/editgroup/{editgroups[0]}")]
    while page := admin.get(f"/editgroup/reviewable?limit=1&since={seen[-1]['submitted']}"):
        seen += page
    assert [one["editgroup_id"] for one in seen] == editgroups


def test_an_editgroup_from_the_api_can_be_undone_and_blocks_the_undo_of_a_job(
    served, admin, loaded
):
    (number, *_), rows = loaded
    job = served.catalog.import_(rows)
    path = f"/file/{samples.ident(number)}"
    edit = admin.apply(samples.ident(number), {**admin.get(path), "size": 1, "extra": {"a": 1}})
    assert served.catalog.undo(job.id).counts["partly-kept"] == 1
    assert admin.get(path)["size"] == 1
    served.catalog.undo(edit["editgroup_id"])
    assert "extra" not in admin.get(path)


def test_a_digest_is_found_while_its_key_is_unsettled(served, admin):
    files = [{"sha1": samples.sha1(fresh_number())} for _ in range(2500)]
    batch = {"editgroup": {}, "entity_list": files}
    admin.call("POST", "/editgroup/auto/file/batch", batch, 201)
    for file in files[::500]:
        assert admin.get(f"/file/lookup?sha1={file['sha1']}")["sha1"] == file["sha1"]
