"""Deep trees and many volumes cost no more than their size says."""

import os
import resource

from filemend import Catalog
from filemend._model.location import LocationFilter
from tests.support import bare_volumes
from tests.support.folders import put
from tests.support.work import calls_in


def nested(folder, depth):
    return put(folder, {"d/" * level + "file": str(level) for level in range(depth)})


def test_the_work_of_a_load_is_linear_in_the_depth(tmp_path):
    def calls(depth):
        with Catalog(tmp_path / f"{depth}.db", create=True) as catalog:
            return calls_in(catalog.load, nested(tmp_path / str(depth), depth))

    # The first one imports the modules.
    _, shallow, deep = map(calls, (1, 100, 400))
    assert deep < 4.4 * shallow


def test_other_volumes_add_no_work_to_a_search_in_one(tmp_path):
    with Catalog(tmp_path / "catalog.db", create=True) as catalog:
        (own,) = bare_volumes.create(catalog, "/own")

        def search():
            for where in LocationFilter("/own/a"), LocationFilter(volume=own.id):
                catalog._store.locations.count(where)

        search()
        alone = calls_in(search)
        bare_volumes.create(catalog, *(f"/many/{number}" for number in range(200)))
        search()
        assert calls_in(search) < alone + 100


def test_a_deep_tree_is_replicated_with_few_descriptors(tmp_path):
    with Catalog(tmp_path / "catalog.db", create=True) as catalog:
        catalog.load(nested(tmp_path / "tree", 100))
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        held = len(os.listdir("/dev/fd"))  # noqa: PTH208
        resource.setrlimit(resource.RLIMIT_NOFILE, (held + 700, hard))
        try:
            job = catalog.replicate("tree", tmp_path / "mirror")
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert job.counts == {"total": 100, "written": 100}
