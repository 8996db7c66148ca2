"""The baseline: DuckDB reads the rows, joins and appends, with no index, history or rules.

python -m benchmarks.bare_join prepare DATABASE DUMP
python -m benchmarks.bare_join join DATABASE ROWS
"""

import sys

import duckdb

_STATEMENTS = {
    "prepare": """
        CREATE TABLE file AS
        SELECT ident, unhex(sha1) AS sha1, NULL::BIGINT AS size, NULL::BLOB AS md5,
               NULL::BLOB AS sha256, mimetype, urls
        FROM read_json(?)
    """,
    "join": """
        INSERT INTO file
        SELECT ident, sha1, size_bytes, unhex(md5hex), unhex(sha256hex), r.mimetype,
               CASE WHEN urls::text LIKE '%/web/2017/%' THEN urls END
        FROM read_json(?) r JOIN file ON sha1 = unhex(sha1hex)
    """,
}

if __name__ == "__main__":
    step, database, path = sys.argv[1:]
    with duckdb.connect(database, config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(_STATEMENTS[step], [path])
        connection.execute("CHECKPOINT")
