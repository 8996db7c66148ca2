"""A push whose disk fails between its write and its record."""

import pytest

from filemend import Catalog, FilemendError
from filemend._tasks.push import written_files
from tests.support.packages import make_bag


def test_a_push_that_cannot_read_its_manifest_back_fails_and_is_resumed(tmp_path, monkeypatch):
    bag, scan_files = make_bag(tmp_path / "bag"), written_files.scan_files

    def without_the_disk(files):
        bag.rename(tmp_path / "away")
        return scan_files(files)

    with Catalog(tmp_path / "catalog.db", create=True) as catalog:
        catalog.load(bag)
        with monkeypatch.context() as patch:
            patch.setattr(written_files, "scan_files", without_the_disk)
            with pytest.raises(FilemendError, match="Cannot read back"):
                catalog.push(bag, digests=["sha512"])
        (tmp_path / "away").rename(bag)
        assert catalog.resume(2).state == "done"
        assert catalog.audit().passed
