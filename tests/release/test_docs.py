"""The manual's commands are run, its links followed, and its reference compared with `--help`."""

import gzip
import re
import subprocess
import sys

import pytest

from tests.support import archives
from tests.support.command import BIN
from tests.support.needs import ROOT, need_program
from tests.support.packages import make_bag
from tests.support.reference import commands, reference
from tests.support.samples import body, dumped, jsonl, row

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
DEMO = [sys.executable, ROOT / "examples" / "demo.py"]
BOT = "backfill-bot"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.fixture
def reader(filemend, tmp_path):
    """Somebody with the files that the manual speaks of."""
    for name, objects in ("file_export", map(dumped, range(9))), ("rows", map(row, range(8))):
        (tmp_path / f"{name}.json.gz").write_bytes(gzip.compress(jsonl(objects).encode()))
    for folder in "papers", "warcs":
        (tmp_path / folder).mkdir()
    (tmp_path / "papers" / "one.pdf").write_bytes(body(100))
    (tmp_path / "warcs" / "one.warc").write_bytes(archives.capture("https://a.example/", body(8)))
    filemend.env["PATH"] = f"{BIN}:{filemend.env['PATH']}"
    return filemend


def follow(reader, page):
    """Runs the page's filemend commands in order. A server is started on a free port and left."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    ours = [line for line in lines if line.startswith("filemend ")]
    assert ours
    options = {"cwd": reader.folder, "env": reader.env, "stderr": subprocess.PIPE, "text": True}
    for line in ours:
        if line.startswith("filemend serve"):
            command = ["bash", "-c", f"exec {line.partition('#')[0]} --port 0"]
            with subprocess.Popen(command, **options) as server:
                greeting = server.stderr.readline()
                server.terminate()
            assert "http://127.0.0.1" in greeting
        else:
            command = ["bash", "-o", "pipefail", "-c", line]
            result = subprocess.run(command, stdout=subprocess.DEVNULL, **options)
            assert result.returncode == 0, (line, result.stderr)


def test_the_readme_can_be_followed(reader):
    bag = make_bag(reader.folder / "deposits")
    follow(reader, "README.md")
    assert (bag / "manifest-sha512.txt").exists()
    assert len(reader.json("jobs")) > 3


def test_the_move_from_fatcat_can_be_followed(reader):
    follow(reader, "docs/reference/fatcat.md")
    assert reader.json("status")["files"] == 9


def test_the_pipeline_from_fatcat_edits_as_the_bot(reader):
    need_program("pv"), need_program("parallel")
    reader("load", "file_export.json.gz")
    command = ["bash", "-o", "pipefail", "-c", blocks("docs/reference/fatcat.md", "sh")[-1]]
    subprocess.run(command, cwd=reader.folder, env=reader.env, capture_output=True, check=True)
    assert {job["editor"] for job in reader.json("jobs") if job["kind"] == "import"} == {BOT}
    assert reader.json("status")["incomplete"] == 1


def test_the_python_examples_run(reader):
    examples = "\n".join(blocks("docs/reference/python.md", "python"))
    result = subprocess.run(
        [sys.executable, "-c", examples], cwd=reader.folder, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    assert b"'update': 8" in result.stdout
    assert result.stdout.endswith(b"{'total': 1, 'update': 1}\n")


def test_the_demo_finds_the_login_page_and_ends_with_the_way_to_the_site(tmp_path):
    demo = [*DEMO, tmp_path / "demo"]
    output = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    assert "application/pdf -> text/html" in output
    assert "filemend serve --catalog" in output.splitlines()[-1]


def test_the_demo_leaves_a_folder_that_exists_alone(tmp_path):
    (tmp_path / "crawl.warc.gz").write_text("mine")
    result = subprocess.run([*DEMO, tmp_path], capture_output=True, text=True)
    assert "exists already" in result.stderr
    assert (tmp_path / "crawl.warc.gz").read_text() == "mine"


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    assert {str(page.relative_to(ROOT)) for page in PAGES} - linked == {"README.md"}


def test_the_command_reference_is_current():
    assert (ROOT / "docs" / "commands.md").read_text() == reference(), "run `make docs`"


def test_every_command_has_an_example():
    assert [one.command_path for one in commands() if "Example" not in one.get_help()] == []


def test_the_shell_completes_commands_and_flags(filemend):
    for words, completion in ("filemend impo", "import"), ("filemend import --dry", "--dry-run"):
        filemend.env |= {"_FILEMEND_COMPLETE": "bash_complete", "COMP_WORDS": words}
        filemend.env["COMP_CWORD"] = str(words.count(" "))
        assert filemend().stdout.split() == [f"plain,{completion}"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs, (path, anchor)
