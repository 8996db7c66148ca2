"""A tour of filemend on five made-up files. It runs the real commands, in a new folder."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from sample import CRAWLED, catalog, digest, new_folder

FILEMEND = Path(sys.executable).with_name("filemend")


def tour(folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("FILEMEND_")}

    def step(why, command):
        print(f"\n# {why}\n$ filemend {command}", flush=True)
        subprocess.run([FILEMEND, *shlex.split(command)], cwd=folder, env=env, check=True)

    tides, *_, peat = (digest("sha1", body) for body in CRAWLED.values())
    step("Start from a Fatcat dump.", "load dump.jsonl")
    step("Each file has only a SHA-1 and a claimed type.", "status")
    step("See what some rows would do.", "import rows.jsonl --dry-run")
    step("Apply them.", "import rows.jsonl --editor backfill-bot")
    step("Every edit has its editor and its evidence.", f"history {tides}")
    step("A rerun changes nothing.", "import rows.jsonl --editor backfill-bot")
    step("A whole job can be undone.", "undo 2")
    step("So can the undo.", "undo 4")
    step("Read the other files' bytes from a web archive.", "backfill crawl.warc.gz")
    step('One "PDF" was a login page.', f"history {peat}")
    step("No gap is left.", "status")
    serve = [FILEMEND, "serve", "--catalog", folder / "catalog.db"]
    print("\n# Open this catalog in the site, at http://127.0.0.1:9411/")
    print(shlex.join(os.path.relpath(part) if isinstance(part, Path) else part for part in serve))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"Usage: {sys.argv[0]} NEW-FOLDER")
    demo = new_folder(sys.argv[1])
    catalog(demo)
    tour(demo)
