"""A command says first what happened in its user's terms, and what it suggests is safe to paste."""

import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from filemend._catalog.job_summary import exceptions
from filemend._model import outcomes
from filemend._model.job import Job
from tests.support.folders import rot
from tests.support.packages import make_bag
from tests.support.reference import commands
from tests.support.samples import dumped, ident, jsonl, row, sha1


def first_line(filemend, *arguments, **options):
    return filemend(*arguments, **options).stdout.partition("\n")[0]


def suggestions(output):
    return [shlex.split(command) for command in re.findall(r"`filemend ([^`]+)`", output)]


@pytest.fixture
def drive(tmp_path):
    (folder := tmp_path / "drive").mkdir()
    for name in "abc":
        (folder / name).write_text(name * 1000)
    return folder


@pytest.fixture
def loaded(filemend):
    filemend("load", "-", stdin=jsonl(map(dumped, range(4))))
    return filemend


def test_a_load_and_its_undos_count_files_bytes_and_locations(on_each_back_end, drive):
    filemend = on_each_back_end
    filemend("init")
    for command, would, did in [
        (["load", drive], "catalog 3 new files (3.0 kB)", "Cataloged 3 new files (3.0 kB)"),
        (["load", drive], "change nothing", "Changed nothing"),
        (
            ["undo", 1],
            "delete 3 files from the catalog and remove 3 locations",
            "Deleted 3 files from the catalog and removed 3 locations",
        ),
        (
            ["undo", 3],
            "bring back 3 deleted files and add 3 locations",
            "Brought back 3 deleted files and added 3 locations",
        ),
    ]:
        assert first_line(filemend, *command, "--dry-run") == f"Would {would}."
        output = filemend(*command).stdout
        assert output.startswith(f"{did}.\n")
        assert "editgroup" not in output
    assert "3 edits in 1 editgroup: size 3," in filemend("show", 1).stdout


def test_no_size_is_given_if_some_file_has_none(filemend):
    files = [dumped(0, size=5), dumped(1, size=0)]
    assert first_line(filemend, "load", "-", stdin=jsonl(files)) == "Cataloged 2 new files."


def test_an_import_counts_files_completed_types_corrected_and_rows_left(loaded):
    rows = jsonl([row(0), row(1, mimetype="text/html"), row(9), row(2, size_bytes="x")])
    *lines, last = loaded("import", "-", stdin=rows, status=3).stdout.splitlines()
    assert lines[:2] == [
        "Completed 2 files and corrected 1 type.",
        "  1  application/pdf -> text/html",
    ]
    assert set(lines[2:]) == {
        "1 row matched no file in the catalog (skip-no-match).",
        "1 row could not be read (invalid).",
        "2 of 4 files still lack a size, a digest or a type.",
    }
    assert suggestions(last) == [["show", "2"]]
    assert first_line(loaded, "undo", 2) == "Put back the earlier values of 2 files."


def test_a_file_that_still_has_a_gap_is_not_called_completed(loaded):
    assert first_line(loaded, "import", "-", stdin=f"sha1,size\n{sha1(0)},9\n") == "Updated 1 file."


def test_merges_are_counted_in_both_directions(loaded):
    loaded("load", "-", stdin=jsonl([dumped(0) | {"ident": ident(7), "revision": None}]))
    assert first_line(loaded, "clean", "duplicates") == "Merged 1 duplicate."
    assert first_line(loaded, "undo", 3) == "Separated 1 merged file."
    assert first_line(loaded, "undo", 4) == "Merged 1 duplicate again."


def test_edits_that_a_review_has_not_taken_are_only_proposed(loaded):
    rows = jsonl(map(row, range(3)))
    assert first_line(loaded, "import", "-", "--submit", stdin=rows).startswith("Proposed to comp")
    loaded("drop", 2, ident(0))
    partly = "Proposed to complete 3 files. 2 of its 3 edits were accepted."
    assert first_line(loaded, "accept", 2) == partly
    assert partly in loaded("show", 2).stdout.splitlines()
    loaded("import", "-", "--submit", stdin=rows)
    assert first_line(loaded, "accept", 3) == "Completed 1 file."


def test_replicate_counts_what_it_copied_and_what_was_there(filemend, drive, tmp_path):
    filemend("load", drive)
    assert first_line(filemend, "replicate", "drive", "one") == "Copied 3 files (3.0 kB)."
    (tmp_path / "two").mkdir()
    (tmp_path / "two" / "a").write_text("a" * 1000)
    both = "Copied 2 files and found 1 file there already (3.0 kB in all)."
    assert first_line(filemend, "replicate", "drive", "two") == both


def test_a_change_of_a_volume_is_never_called_nothing(filemend, drive):
    filemend("load", drive)
    command = "volume", "set", "drive", "--removable"
    assert filemend(*command, "--dry-run").stdout.startswith("Would do this:\nVolume drive: rem")
    assert first_line(filemend, *command) == "Volume drive: removable."
    assert first_line(filemend, "undo", 2, "--dry-run") == "Would undo job 2."
    assert first_line(filemend, "undo", 2) == "Undid job 2."


def test_a_job_of_an_earlier_release_is_summed_up_by_its_edits(loaded, tmp_path):
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as db, db:
        db.execute("UPDATE job SET report = json_remove(report, '$.effects')")
    assert "Changed 4 files." in loaded("show", 1).stdout.splitlines()
    assert "effects" not in loaded.json("show", 1)


def test_every_outcome_has_its_own_words():
    names = [value for name, value in vars(outcomes).items() if name.isupper()]
    counts = {name: 2 for name in names if isinstance(name, str)}
    job = Job(
        kind="set", state="done", editor="", description="", created="", updated="", counts=counts
    )
    assert [line for line in exceptions(job) if line.startswith("2 files were left alone")] == []


def test_pasting_all_of_an_audits_advice_accepts_no_loss_and_no_damage(filemend, drive):
    filemend("load", drive)
    (drive / "a").unlink()
    rot(drive / "b")
    (drive / "d").write_text("new")
    advice = suggestions(filemend("audit", status=3).stdout)
    for command in advice:
        filemend(*command, status=None)
    findings = filemend.json("audit", status=3)["findings"]
    assert {one["verdict"] for one in findings} == {"missing", "changed"}

    filemend(*(drive / "a" if word == "PATH" else word for word in advice[-1]))
    assert [one["cause"] for one in filemend.json("audit", status=3)["findings"]] == ["corrupt"]


def test_pasting_the_advice_for_an_offline_volume_only_shelves_it(filemend, drive):
    filemend("load", drive)
    drive.rename(drive.with_name("away"))
    for command in suggestions(filemend("audit", status=3).stdout):
        filemend(*command, status=None)
    (volume,) = filemend.json("volumes")
    assert (volume["is_removable"], volume["address"]) == (True, str(drive))


def test_an_accept_does_not_advise_on_what_it_has_taken(filemend, drive):
    filemend("load", drive)
    rot(drive / "b")
    (drive / "d").write_text("new")
    output = filemend("audit", "--accept", "new", status=3).stdout
    assert suggestions(output) == [["undo", "2"], ["repair"]]


@pytest.mark.parametrize("manner", [[], ["--quick"], ["--quiet"]])
def test_no_accept_is_suggested_that_a_manifest_rules_out(filemend, drive, manner):
    bag = make_bag(drive / "bag")
    filemend("load", drive)
    (bag / "data" / "stray").write_text("stray")
    output = filemend("audit", *manner, status=3).stdout
    assert (suggestions(output), "What is new cannot be accepted" in output) == ([], True)
    (drive / "d").write_text("new")
    assert "--accept new --from 2" in filemend("audit", *manner, status=3).stdout


def test_an_audit_shortens_digests_but_not_in_json(filemend, drive):
    filemend("load", drive)
    rot(drive / "b")
    line = first_line(filemend, "audit", status=3)
    assert re.search(r"sha\d+ \w{8}\.\.\. on disk, but \w{8}\.\.\. in the catalog\)$", line)
    (finding,) = filemend.json("audit", status=3)["findings"]
    assert len(re.findall(r"\b[0-9a-f]{40,}\b", finding["reason"])) == 2


def test_a_suggestion_names_the_catalog_that_was_named(loaded):
    loaded("copy", "my qa.db")
    output = loaded("set", "content_scope=x", "--all", "--catalog", "my qa.db").stdout
    assert suggestions(output)[-1] == ["undo", "2", "--catalog", "my qa.db"]
    refusal = loaded("--catalog", "my qa.db", "show", 9, status=1).stderr
    assert suggestions(refusal) == [["jobs", "--catalog", "my qa.db"]]


def test_the_help_lists_every_command_under_a_task_and_imports_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "filemend", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    listed = re.findall(r"^  ([a-z]+)  +[A-Z].*[^.]\.$", result.stdout, re.M)
    assert listed == [one.info_name for one in commands() if one.parent and not one.parent.parent]
    assert "\nKeep the files safe:\n  audit " in result.stdout
    assert "filemend._catalog" not in result.stderr


def test_the_help_offers_no_option_that_a_change_of_a_volume_refuses(filemend):
    assert "--submit" not in filemend("volume", "move", "--help").stdout
