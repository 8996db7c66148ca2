"""Runs the benchmarks at one size, and keeps each one's figures as FOLDER/NAME-FILES.json.

python -m benchmarks FILES FOLDER [NAME...]
"""

import subprocess
import sys
from pathlib import Path


def arguments_by_name(files, folder):
    """Other sizes are in proportion: 4 million files go with 1.1 GB to scan and a 5 GB record."""
    return {
        "sqlite": ["jobs", files, folder],
        "postgres": [
            "jobs",
            files // 4,
            folder,
            "load",
            "join",
            "import",
            "rerun",
            "undo",
            "--postgres",
        ],
        "scan": [
            "scan",
            max(files // 3600, 20),
            "--huge",
            max(files // 800, 50),
            "--folder",
            folder,
        ],
        "slices": ["slices", max(files // 4, 2000), folder],
        "fixity": ["fixity", min(max(files // 4, 2000), 100_000), folder, "/usr", sys.prefix],
        "bags": ["bags", max(files // 2000, 20), folder],
        "replicate": ["replicate", max(files // 2000, 100), max(files // 80, 500), folder],
        "sort": ["sort", 2 * files, folder],
        "api": ["api", files, folder],
        "commands": ["commands", max(files // 8000, 20), folder],
        "remote": ["remote"],
        "s3": ["s3"],
        "site": ["site", files, folder],
    }


def main():
    files, folder, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    benchmarks = arguments_by_name(int(files), folder)
    if unknown := set(names) - benchmarks.keys():
        sys.exit(f"No benchmark is named {unknown.pop()}. Use {', '.join(benchmarks)}.")
    for name in names or benchmarks:
        module, *arguments = benchmarks[name]
        command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
        figures = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        Path(folder, f"{name}-{files}.json").write_text(figures)
        print(f"# {name}\n{figures}", flush=True)


main()
