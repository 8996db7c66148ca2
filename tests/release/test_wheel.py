"""The wheel holds the whole program, and asks for its extras by name."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.needs import ROOT


def test_the_wheel_has_every_file_of_the_package_and_both_commands(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        commands = wheel.read(next(name for name in names if name.endswith("entry_points.txt")))
    sources = (path for path in (ROOT / "src").rglob("*.*") if "__pycache__" not in path.parts)
    assert names >= {path.relative_to(ROOT / "src").as_posix() for path in sources}
    assert b"fatcat_import.py =" in commands


@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("postgres", ["status", "--catalog", "postgresql://127.0.0.1/catalog"]),
        ("cluster", ["scan", ".", "--scheduler", "tcp://127.0.0.1:1"]),
        ("s3", ["scan", "s3://bucket/key"]),
    ],
)
def test_a_missing_extra_is_named(tmp_path, extra, arguments):
    absent = "psycopg", "distributed", "dask", "fsspec", "s3fs", "aiohttp"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); "
        "from filemend._cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, f"extra '{extra}'" in result.stderr) == (2, True), result.stderr
