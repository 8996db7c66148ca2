"""What a command spends before it does its work."""

import os
import subprocess
import sys

PROGRAM = """
import click, psutil
from filemend._cli.main import run

@click.command()
def threads():
    import numpy
    print(psutil.Process().num_threads())

run(threads, "threads")
"""


def test_numpy_starts_no_threads_in_a_command():
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], env=env) == b"1\n"
