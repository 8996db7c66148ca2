"""A catalog on a PostgreSQL server that a site has set up in its own way."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from filemend import Catalog, CatalogError
from filemend._store.sql import locations
from filemend._store.sql.postgres import Postgres
from tests.support.postgres import PASSWORD
from tests.support.samples import dumped, row

# The grants that docs/reference/deployment.md states.
GRANTS = """
    GRANT USAGE ON SCHEMA {schema} TO {user};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {user}
"""


@pytest.fixture
def url(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return postgres.new_database()


def load(url):
    with Catalog(url, create=True) as catalog:
        catalog.load(map(dumped, range(3)))


def write_nothing(db):
    with db.writing():
        pass


def teammate(postgres, url):
    """The name and URL of a new user, who has a schema of that name."""
    user = f"mate_{url.rpartition('/')[2]}"
    postgres.execute(
        url, f"CREATE USER {user} PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {user}"
    )
    return user, url.replace("//filemend:", f"//{user}:")


@pytest.mark.parametrize(
    "setting",
    [
        "statement_timeout",
        "lock_timeout",
        "idle_session_timeout",
        "idle_in_transaction_session_timeout",
    ],
)
def test_a_sites_time_outs_stop_nothing(postgres, url, setting):
    load(url)
    if not postgres.execute(url, f"SELECT 1 FROM pg_settings WHERE name = '{setting}'"):
        pytest.skip(f"This PostgreSQL has no {setting}.")
    postgres.execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting} = '200ms'")
    with closing(Postgres.open(url)) as db, closing(Postgres.open(url)) as other:
        assert db.lock_job(1)
        time.sleep(0.4)
        with ThreadPoolExecutor(1) as thread, db.writing():
            queued = thread.submit(write_nothing, other)
            time.sleep(0.4)
            db.rows("SELECT pg_sleep(0.3)::text")
        queued.result()
        assert other.job_is_locked(1)


def test_a_teammate_with_a_schema_of_their_own_works_in_the_same_catalog(postgres, url):
    load(url)
    user, theirs = teammate(postgres, url)
    postgres.execute(url, GRANTS.format(schema="public", user=user))
    with Catalog(theirs, create=True) as catalog:
        assert catalog.import_(map(row, range(3))).counts["update"] == 3
        assert catalog.undo(2).state == "done"
    with Catalog(url) as catalog:
        assert len(list(catalog.jobs())) == 3
    assert not postgres.execute(url, f"SELECT 1 FROM pg_tables WHERE schemaname = '{user}'")
    with closing(Postgres.open(url)) as db, closing(Postgres.open(theirs)) as other:
        assert db.lock_job(1)
        assert not other.lock_job(1)


def test_a_catalog_off_the_search_path_is_named_and_a_second_is_made_only_on_purpose(postgres, url):
    postgres.execute(url, "CREATE SCHEMA filemend")
    load(url)
    user, theirs = teammate(postgres, url)
    for create in False, True:
        with pytest.raises(CatalogError, match="has a catalog in the schema filemend"):
            Catalog(theirs, create=create)
    postgres.execute(url, GRANTS.format(schema="filemend", user=user))
    with Catalog(f"{theirs}?options=-csearch_path%3Dfilemend") as catalog:
        assert len(list(catalog.files())) == 3
    with Catalog(f"{theirs}?options=-csearch_path%3D{user}", create=True) as catalog:
        assert list(catalog.files()) == []


@pytest.mark.parametrize("statements_before", range(2))
def test_a_catalog_that_another_makes_while_we_open_it_is_used(url, monkeypatch, statements_before):
    rows, asked = Postgres.rows, count()

    def rows_with_a_rival(db, sql, /, **parameters):
        if next(asked) == statements_before:
            load(url)
        return rows(db, sql, **parameters)

    monkeypatch.setattr(Postgres, "rows", rows_with_a_rival)
    with Catalog(url, create=True) as catalog:
        assert len(list(catalog.files())) == 3


SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name' ORDER BY name"


@pytest.mark.parametrize(
    "settings",
    [
        ["pool_mode = transaction"],
        ["pool_mode = transaction", "default_pool_size = 1"],
        ["pool_mode = transaction", "server_round_robin = 1"],
        ["pool_mode = statement"],
    ],
    ids=", ".join,
)
def test_a_pooler_that_shares_sessions_is_refused_and_gets_none_of_our_settings(
    postgres, url, filemend, settings
):
    load(url)
    with postgres.pooled(url, *settings) as pooled:
        # Leaves several sessions in the pool.
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(postgres.execute, [pooled] * 2, ["SELECT pg_sleep(0.2)"] * 2))
        before = postgres.execute(pooled, SETTINGS)
        assert "in session mode" in filemend("status", "--catalog", pooled, status=1).stderr
        assert [postgres.execute(pooled, SETTINGS) for _ in range(2)] == [before] * 2


@pytest.mark.parametrize("size", [1, 20])
def test_a_pooler_in_session_mode_works_and_gets_none_of_our_settings(postgres, url, size):
    postgres.execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET lock_timeout = '9s'")
    # Without the reset, the next client gets the session as we have left it.
    settings = "pool_mode = session", f"default_pool_size = {size}", "server_reset_query ="
    with postgres.pooled(url, *settings) as pooled:
        before = postgres.execute(pooled, SETTINGS)
        with Catalog(pooled, create=True) as catalog:
            catalog.load(map(dumped, range(3)))
            assert catalog.import_(map(row, range(3))).counts["update"] == 3
            assert catalog.verify() == []
        assert postgres.execute(pooled, SETTINGS) == before


def test_our_planner_settings_hold_for_every_statement_but_those_that_scan(url):
    load(url)
    with closing(Postgres.open(url)) as db:

        def may_scan():
            return db.rows("SELECT current_setting('enable_seqscan')") == [("on",)]

        assert not may_scan()
        with db.reading():
            assert not may_scan()
            with db.scanning():
                assert may_scan()
            assert not may_scan()


def test_a_long_list_is_followed_by_the_index_before_there_are_statistics(postgres, url):
    with Catalog(url, create=True) as catalog:
        postgres.execute(url, "ALTER TABLE location SET (autovacuum_enabled = off)")
        catalog.load(["md5,path", *(f"{n + 1:032x},/a/{n}" for n in range(2000))])
    sql = f"EXPLAIN {locations._SQL['columns']} {locations._SQL['of_files']}"
    with closing(Postgres(url)) as db:
        plan = "\n".join(line for (line,) in db.rows(sql, ids=list(range(1000))))
    assert "Index Cond: (file = wanted.value)" in plan
