import gzip
import os
import pty
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from tests.support.samples import dumped, ident, jsonl, row


@pytest.fixture
def loaded(filemend):
    filemend("load", "-", stdin=jsonl(map(dumped, range(3))))
    return filemend


def test_the_catalog_is_named_before_or_after_the_command_or_by_the_environment(filemend, tmp_path):
    filemend.env["FILEMEND_CATALOG"] = "c.db"
    filemend("--catalog", "a.db", "init")
    filemend("init", "--catalog", "b.db")
    filemend("init")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.db", "b.db", "c.db"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["import"], 2, "Missing argument"),
        (["import", "-", "--batch-size", "0"], 2, "batch size"),
        (["import", "-", "--rate", "nan"], 2, "rate"),
        (["import", "-", "--editor", "a b"], 2, "cannot name an editor"),
        (["import", "-", "--rejects", "no/folder"], 2, "Cannot write"),
        (["import", "absent.jsonl"], 1, "absent.jsonl"),
        (["import", "."], 1, "give the folder to `load`"),
        (["status", "--catalog", "."], 2, "names a folder"),
        (["copy", "."], 2, "names a folder"),
        (["copy", "backups/"], 2, "such as backups/catalog.db"),
        (["imprt"], 2, "Did you mean"),
        (["import", "catalog.db"], 1, "a SQLite database, not a listing"),
        (["copy", "catalog.db"], 1, "exists already"),
        (["editor", "set", "nobody-here", "--bot"], 1, "no editor"),
        (["editor", "set", "curator"], 2, "Give --bot"),
        (["get", "nonsense"], 2, "neither an ident"),
        (["get", ident(9)], 1, "No file has"),
        (["get", "abcd " * 10], 1, "No file has"),
        (["show", "9"], 1, "no job 9"),
        (["resume", "nine"], 1, "no job"),
        (["undo", ident(9)], 1, "no editgroup"),
        (["accept", "1"], 1, "does not wait for review"),
    ],
)
def test_a_mistake_gets_its_status_and_a_message_that_names_it(loaded, arguments, status, cause):
    result = loaded(*arguments, status=status)
    assert (cause in result.stderr, result.stdout) == (True, "")


@pytest.mark.parametrize(
    "command",
    [
        "scan keys -o ./keys",
        "scan keys -o catalog.db",
        "export --where keys:keys -o keys",
        "set release_ids= --where keys:keys --rejects keys",
    ],
)
def test_output_never_replaces_an_input_or_the_catalog(loaded, tmp_path, command):
    (tmp_path / "keys").write_text(ident(1))
    arguments = command.split()
    before = (tmp_path / arguments[-1]).read_bytes()
    assert "would overwrite" in loaded(*arguments, status=2).stderr
    assert (tmp_path / arguments[-1]).read_bytes() == before


def test_rejects_are_compressed_by_their_suffix_and_read_again(loaded, tmp_path):
    loaded("import", "-", "--rejects", "rejects.jsonl.gz", stdin=jsonl([row(0), row(9)]))
    assert b"skip-no-match" in gzip.decompress((tmp_path / "rejects.jsonl.gz").read_bytes())
    assert loaded.json("import", "rejects.jsonl.gz")["counts"] == {"total": 1, "skip-no-match": 1}


def test_jobs_are_listed_newest_first_and_shown_with_diffs(loaded):
    loaded("import", "-", stdin=jsonl([row(0), row(1, mimetype="text/html"), row(9)]))
    assert [(job["job"], job["state"]) for job in loaded.json("jobs")] == [(2, "done"), (1, "done")]
    shown = loaded.json("show", 2, "--field", "mimetype")
    assert [one["diff"]["mimetype"] for one in shown["diffs"]] == [
        {"old": "application/pdf", "new": "text/html"}
    ]
    assert "line 3: skip-no-match" in loaded("show", 2).stdout
    assert loaded.json("resume", 2)["counts"] == shown["counts"]


@pytest.mark.parametrize(
    ("damage", "commands"),
    [
        ("job SET report", ["jobs", "show 1", "resume 1", "undo 1", "accept 1"]),
        ("job SET checkpoint", ["resume 1"]),
        ("origin SET evidence", ["show 1", f"history {ident(0)}"]),
        ("editgroup SET extra", ["show 1", f"history {ident(0)}", "undo 1"]),
    ],
)
def test_damaged_json_is_called_damage(loaded, tmp_path, damage, commands):
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as db, db:
        db.execute(f"UPDATE {damage} = '{{cut'")
    for command in commands:
        message = loaded(*command.split(), status=1).stderr
        assert ("is damaged" in message, "filemend verify" in message) == (True, True), message
    assert "unreadable" in loaded("verify", status=1).stdout


@pytest.mark.parametrize("command", ["export", "status", "jobs --json", "scan .", "--help"])
def test_output_that_cannot_be_written_is_named(loaded, command):
    with open(os.devnull) as read_only:  # noqa: PTH123
        process = loaded.start(*command.split(), stdout=read_only)
    _, message = process.communicate()
    assert process.returncode == 1
    assert message.decode().startswith("Error: Cannot write to standard output: ")
    assert message.count(b"\n") == 1


def test_a_list_in_another_order_shows_in_a_diff(loaded):
    first, second = ident(1, "release"), ident(2, "release")
    for releases in f"{first},{second}", f"{second},{first}":
        loaded("set", f"release_ids={releases}", "--all")
    assert "release_ids  (put in another order)" in loaded("history", ident(0)).stdout


def test_editors_are_added_once_and_listed(loaded):
    loaded("editor", "add", "backfill-bot", "--bot", "--admin", "--id", ident(1, "editor"))
    assert "already" in loaded("editor", "add", "Backfill-Bot", status=1).stderr
    assert loaded.json("editor", "list")[-1] == {
        "name": "backfill-bot",
        "ident": ident(1, "editor"),
        "is_bot": True,
        "is_admin": True,
    }


def test_an_editors_roles_change_one_at_a_time(on_each_back_end):
    filemend = on_each_back_end
    filemend("init")
    filemend("editor", "add", "curator", "--bot")

    def roles_after(flag):
        filemend("editor", "set", "curator", flag)
        (editor,) = filemend.json("editor", "list")
        return editor["is_bot"], editor["is_admin"]

    flags = "--admin", "--no-bot", "--no-admin"
    assert list(map(roles_after, flags)) == [(True, True), (False, True), (False, False)]


def test_a_job_is_by_the_named_editor_or_else_the_tokens(loaded):
    loaded("editor", "add", "backfill-bot", "--bot")
    loaded.env["FATCAT_API_AUTH_TOKEN"] = loaded("editor", "token", "backfill-bot").stdout.strip()
    assert loaded.json("clean", "urls")["editor"] == "backfill-bot"
    assert loaded.json("clean", "urls", "--editor", "curator")["editor"] == "curator"
    loaded("editor", "revoke", "backfill-bot")
    assert loaded.json("clean", "urls")["editor"] == loaded.json("show", 1)["editor"]


def test_a_catalog_without_files_says_how_to_get_some(loaded):
    undone = loaded("undo", 1).stdout
    assert undone.startswith("Deleted 3 files from the catalog.\n")
    assert "`filemend undo 2` brings them back" in undone
    assert "have been deleted" in loaded("load", "-", stdin=jsonl([dumped(0)])).stdout
    assert "`filemend load` creates files" in loaded("import", "-", stdin=jsonl([row(0)])).stdout


def test_an_export_named_csv_is_csv_unless_told_otherwise(loaded, tmp_path):
    loaded("export", "-o", "files.CSV.gz")
    loaded("export", "-o", "files.csv", "--format", "dump")
    table = gzip.decompress((tmp_path / "files.CSV.gz").read_bytes()).decode()
    assert table.splitlines() == loaded("export", "--format", "csv").stdout.splitlines()
    assert (tmp_path / "files.csv").read_text() == loaded("export").stdout


def test_a_token_in_the_wrong_place_is_not_repeated(loaded):
    loaded("editor", "add", "curator")
    token = loaded("editor", "token", "curator").stdout.strip()
    assert token not in loaded("get", token, status=2).stderr


def test_users_text_cannot_drive_a_terminal(filemend):
    escape = "\x1b[2J\x9b"
    file = dumped(1, mimetype=None, urls=[{"url": escape, "rel": escape}])
    filemend("load", "-", "--description", escape, stdin=jsonl([file]))
    for command in ["jobs"], ["show", 1], ["history", ident(1)], ["get", ident(1)]:
        output = filemend(*command).stdout
        assert "[2J" in output, command
        assert not {"\x1b", "\x9b"} & set(output)


def test_a_terminal_gets_a_progress_bar_on_standard_error(loaded):
    screen, terminal = pty.openpty()
    loaded.env["TERM"] = "xterm"
    process = loaded.start("import", "-", "--json", "--rate", 2, stdin=-1, stderr=terminal)
    output, _ = process.communicate(jsonl(map(row, range(3))).encode())
    assert output.startswith(b'{"job":2')
    assert b"a second" in os.read(screen, 1 << 16)


def test_fatcat_import_ends_with_the_old_importers_counter(loaded):
    loaded.env |= {"FILEMEND_CATALOG": "catalog.db", "FATCAT_EDITGROUP_DESCRIPTION": "From cron"}
    rows = jsonl([row(0), row(0), row(1, md5hex=None), row(2, size_bytes="x")])
    result = loaded("--batch-size", 1, "file-meta", program="fatcat_import.py", stdin=rows)
    assert dict(eval(result.stderr.splitlines()[-1], {"Counter": Counter})) == {
        "total": 4,
        "update": 1,
        "skip": 1,
        "insert": 0,
        "exists": 0,
        "skip-existing-complete": 1,
        "skip-missing-field": 1,
        "invalid": 1,
    }
    assert loaded.json("history", ident(0))[0]["description"] == "From cron"


def test_a_look_up_imports_nothing_heavy(loaded):
    command = [sys.executable, "-X", "importtime", "-m", "filemend", "get", ident(0)]
    imports = subprocess.run(command, cwd=loaded.folder, env=loaded.env, capture_output=True).stderr
    assert b"filemend._store.sql.files" in imports
    for heavy in b"filemend._engine", b"filemend._sources", b"rich", b"psycopg", b"urllib3":
        assert b" " + heavy not in imports


def test_paths_do_not_depend_on_the_locale(filemend, tmp_path):
    (tmp_path / "drive").mkdir()
    (tmp_path / "drive" / "résumé.txt").write_text("one")
    filemend("load", "drive")
    filemend.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert filemend.json("audit")["counts"] == {"total": 1, "intact": 1}
    assert "/drive/résumé.txt," in filemend("export", "--format", "locations").stdout
