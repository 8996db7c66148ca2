"""Mutated inputs give a result or a clear error: no traceback, no hang and no wrong digest."""

from collections import Counter

import pytest

from filemend import Catalog, InputError, JobOptions
from tests.support import mutated_archives, mutations
from tests.torture.scale import SEED, sized

_PARTS = sized(1, 4)
_MUTANTS = "mutated inputs"


def _seed(part):
    """Apart from those of the readers' own tests, and of every other part."""
    return (SEED * _PARTS + part + 1) * 1_000_000


@pytest.mark.parametrize("part", range(_PARTS))
def test_mutated_listings(part, tmp_path, did):
    count = sized(1000, 80_000) // _PARTS
    endings = mutations.run_campaign(tmp_path, count, _seed(part))
    assert all(endings[kind] for kind in ("Observation", "File", "Unusable", "refused"))
    did(_MUTANTS, "listings, read", count)


@pytest.mark.parametrize("part", range(_PARTS))
def test_mutated_archives(part, tmp_path, did):
    endings = mutated_archives.run_campaign(sized(200, 20_000) // _PARTS, tmp_path, _seed(part))
    assert endings["damage named"]
    assert endings["read"]
    did(_MUTANTS, "archives and documents, scanned", endings.total())


def test_whatever_a_reader_lets_through_can_be_stored(back_end, chance, did):
    site, endings = back_end.site(), Counter()
    path, options = site.folder / "mutant", JobOptions(rejects=str(site.folder / "rejects"))
    with Catalog(site.location, create=True) as catalog:
        for _ in range(sized(30, 600)):
            data = mutations.mutated(chance.choice(list(mutations.SEEDS.values())), chance)
            path.write_bytes(data)
            try:
                job = chance.choice([catalog.load, catalog.import_])(path, options=options)
                endings["changed" if job.edits else "unchanged"] += 1
            except InputError:
                endings["refused"] += 1
            except Exception as error:
                error.add_note(f"The mutant: {data!r}")
                raise
    assert {job.state for job in site.verified_jobs()} == {"done"}
    assert len(endings) == 3
    did(_MUTANTS, "listings, loaded or imported", endings.total())
