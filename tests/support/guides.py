"""Types a guide's commands into one shell. `make docs` writes their output into the guides."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.command import BIN, Command
from tests.support.needs import ROOT

GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))

_STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.M)
_SAMPLE = re.compile(r"^\$ python examples/sample.py \w+ /tmp/([\w-]+)", re.M)
_PARENTS = "/tmp/", "/dev/shm/"
_END = "\x1e"
# What differs from run to run, or from one machine or back end to another.
_CHANCE = re.compile(
    r"""
    \d{4}-\d\d-\d\d(?:[ T][\d:.]+Z?)?         # a time
    | \b[\d.]+\ s\b                           # a duration
    | \b[a-z2-7]{26}\b                        # an ident
    | sha\d+\ \w{8}\.{3}\ on\ disk,\ but\ \w+ # the digest that a check has chosen
    | (?<=,\ on\ ).*(?=\.$) | (?<=;\ storage\ ).*(?=\.$)
    | [\d.]+\ \w?B(?=\ more\ on\ disk|\ of\ the\ |\ free)
    | ^The\ catalog(?:\ went|'s\ disk).*\n
    | (?<=filemend\ )\d+\.\d+\.\d+
    """,
    re.M | re.X,
)


def comparable(text):
    """A repair takes its files in any order."""
    restored = re.compile(r"(^restored .*\n)+", re.M)
    return restored.sub(lambda run: "".join(sorted(run[0].splitlines(True))), _CHANCE.sub("", text))


def followed(page, filemend):
    """The page as it would read now. Each exit status must be the one that it shows."""
    text = page.read_text()
    shown = _SAMPLE.search(text)[1]
    # Of the same length, so that columns are as wide as they are for a reader.
    real = secrets.token_hex(len(shown))[: len(shown)]
    try:
        commands = [_renamed(command, shown, real) for command, _ in _STEP.findall(text)]
        outputs = (_renamed(output, real, shown) for output in _typed(commands, filemend))

        def renewed(step):
            output = next(outputs)
            is_same = comparable(output) == comparable(step[2])
            return step[0] if is_same else f"$ {step[1]}\n{output}"

        return _STEP.sub(renewed, text)
    finally:
        for parent in _PARENTS:
            shutil.rmtree(parent + real, ignore_errors=True)


def _renamed(text, old, new):
    for parent in _PARENTS:
        text = text.replace(parent + old, parent + new)
    return text


def _typed(commands, filemend):
    """The output of each. The first makes the sample, which refuses to if a catalog is named."""
    env = filemend.env | {
        "FILEMEND_EDITOR": "curator",
        "PYTHONUNBUFFERED": "1",
        "LC_ALL": "C.UTF-8",
    }
    env["PATH"] = f"{BIN}:{env['PATH']}"
    env["CATALOG"] = env.pop("FILEMEND_CATALOG", "")
    first, *rest = (f'{command}\nprintf "{_END}%d{_END}" $?\n' for command in commands)
    script = "".join(
        [first.replace("\n", " || exit\n", 1), "export FILEMEND_CATALOG=$CATALOG\n", *rest]
    )
    with tempfile.TemporaryFile("w+") as screen:
        streams = {"stdin": subprocess.DEVNULL, "stdout": screen, "stderr": screen}
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=ROOT, env=env, process_group=0, **streams
        )
        try:
            shell.wait(timeout=600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        screen.seek(0)
        *parts, unfinished = screen.read().split(_END)
    assert not unfinished, unfinished
    for command, output, status in zip(commands, parts[::2], parts[1::2], strict=True):
        assert status == (command.partition("  # status ")[2] or "0"), (command, status, output)
    return parts[::2]


if __name__ == "__main__":
    for guide in map(Path, sys.argv[1:] or GUIDES):
        with tempfile.TemporaryDirectory() as home:
            guide.write_text(followed(guide, Command(Path(home))))
