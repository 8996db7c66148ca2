"""Other programs, each as it would be told to do a command's work."""

import shlex

from benchmarks.commands.steps import Peer


def hashing(folder, files):
    """Three digests of each file. None of them tells its type."""
    hashes = "--hash-type md5 --hash-type sha1 --hash-type sha256"
    return [
        Peer("rhash", f"rhash --md5 --sha1 --sha256 --recursive {folder}", "rhash", lines=files),
        Peer("hashdeep", f"hashdeep -c md5,sha1,sha256 -r {folder}", "hashdeep", lines=files),
        Peer(
            "rclone",
            f"rclone lsjson --config= --recursive {hashes} {folder}",
            "rclone",
            lines=files,
        ),
    ]


def checking(folder, status=0):
    """Against the manifest that `inputs.manifest` has made."""
    manifest = f"{folder}.sha256"
    rclone = f"rclone checksum --config= sha256 {manifest} {folder}"
    return [
        Peer("rhash", f"cd {folder} && rhash --sha256 --check ../{manifest}", "rhash", status),
        Peer("rclone", rclone, "rclone", status),
    ]


def listing(folder, files):
    return [Peer("find", f"find {folder} -type f -printf '%p %s %T@\\n'", "find", lines=files)]


def copying(folder):
    """A copy that is on the disk, and has been compared with its original."""
    rsync = f"rsync -a {folder}/ by-rsync && sync -f by-rsync && rsync -ac {folder}/ by-rsync"
    rclone = (
        f"rclone copy --config= {folder} by-rclone && sync -f by-rclone "
        f"&& rclone check --config= {folder} by-rclone"
    )
    return [Peer("rsync", rsync, "rsync"), Peer("rclone", rclone, "rclone")]


def updating(folder):
    """Of the copy that `copying` has made, when nothing has changed."""
    return [Peer("rsync", f"rsync -a {folder}/ by-rsync", "rsync")]


def identifying(folder):
    """siegfried as its wheel has it, on every core. It takes no digest."""
    call = f"pygfried.identify_dir({folder!r}, workers=os.cpu_count())"
    return [Peer("siegfried", _python(f"import os, pygfried; {call}"), "pygfried")]


def validating(bag):
    return [Peer("bagit.py", f"bagit.py --quiet --validate --processes 2 {bag}", "bagit")]


def joining(step, listing):
    """With no index, history or rules."""
    return [Peer("DuckDB", f"python -m benchmarks.bare_join {step} files.duck {listing}", "duckdb")]


def querying(sql):
    """Of the table `file`, which `joining` has made."""
    database = "duckdb.connect('files.duck', config={'autoinstall_known_extensions': False})"
    return [
        Peer("DuckDB", _python(f"import duckdb; {database}.execute({sql!r}).close()"), "duckdb")
    ]


def ourselves(command):
    """The same work, asked for in an easier way."""
    return [Peer(f"`{command}`", f"filemend --catalog SPARE {command}", "filemend")]


def _python(code):
    return f"python -c {shlex.quote(code)}"
