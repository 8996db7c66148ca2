-- name: all
SELECT first_key, keys FROM search_{kind} ORDER BY first_key;

-- name: around
SELECT keys FROM search_{kind}
WHERE first_key <= :last
  AND first_key >= (SELECT coalesce(max(first_key), 0) FROM search_{kind} WHERE first_key <= :first)
ORDER BY first_key
LIMIT :limit;

-- name: starts
SELECT string_agg(CAST(first_key AS TEXT), ',')
FROM (
    SELECT first_key FROM search_{kind}
    WHERE first_key <= :last AND first_key >= (
        SELECT coalesce(max(first_key), 0) FROM search_{kind} WHERE first_key <= :first
    )
    LIMIT :limit
) AS listed;

-- name: start_of_each
SELECT string_agg(
    CAST((SELECT max(first_key) FROM search_{kind} WHERE first_key <= wanted.value) AS TEXT), ','
)
FROM integers(:keys) AS wanted;

-- name: starting_at
SELECT keys FROM integers(:keys) AS wanted CROSS JOIN search_{kind} WHERE first_key = wanted.value;

-- name: take
DELETE FROM search_{kind} WHERE first_key IN (SELECT value FROM integers(:keys) AS taken)
RETURNING keys;
