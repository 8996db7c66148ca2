-- name: contents
SELECT edit.file, content.fields
FROM content CROSS JOIN edit
WHERE content.id > :start AND content.id <= :end AND edit.id = content.id;

-- name: names
SELECT id, file, coalesce(name, sort_key), name_hash
FROM location
WHERE id > :start AND id <= :end AND name_hash IS NOT NULL;

-- name: sample
SELECT id % 2147483648, fields FROM integers(:ids) AS wanted CROSS JOIN {table} WHERE id = wanted.value;
