"""What a test may need that a user's machine may lack. In CI, lacking it is a failure."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def need_program(name):
    return shutil.which(name) or lacking(f"the program {name}")


def need_samples(relative):
    """A path in the folder of public samples, which is not distributed with the project."""
    path = Path(os.environ.get("FILEMEND_SAMPLES", ROOT.parent / "shared")) / relative
    return path if path.exists() else lacking(f"the public samples ({relative})")
