-- name: numbered
SELECT edit.id, edit.prev, edit.editgroup, origin.evidence, edit.position
FROM integers(:ids) AS wanted
CROSS JOIN edit
LEFT JOIN origin ON origin.id = edit.origin
WHERE edit.id = wanted.value AND edit.editgroup IS NOT NULL;

-- name: of_files
WITH RECURSIVE chain (edit, depth) AS (
    SELECT file.head, 1
    FROM integers(:ids) AS wanted CROSS JOIN file
    WHERE file.id = wanted.value AND file.head IS NOT NULL
    UNION ALL
    SELECT edit.prev, chain.depth + 1
    FROM chain CROSS JOIN edit
    WHERE edit.id = chain.edit AND edit.prev < edit.id AND chain.depth < :limit
)
SELECT edit FROM chain WHERE depth <= :limit;

-- name: of_field
WITH RECURSIVE chain (edit, prev, changed) AS (
    SELECT edit.id, edit.prev, edit.changed
    FROM integers(:ids) AS wanted CROSS JOIN file CROSS JOIN edit
    WHERE file.id = wanted.value AND edit.id = file.head
    UNION ALL
    SELECT edit.id, edit.prev, edit.changed
    FROM chain CROSS JOIN edit
    WHERE edit.id = chain.prev AND chain.prev < chain.edit
)
SELECT edit FROM chain WHERE changed & :bit <> 0;

-- name: of_editgroup
SELECT edit.id
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup AND span.last_edit > :after
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND edit.id + 0 > :after
ORDER BY edit.id + 0
LIMIT :limit;

-- name: editgroup_at
SELECT coalesce(
    (SELECT editgroup FROM span WHERE first_edit <= :edit ORDER BY first_edit DESC LIMIT 1), 0
);

-- name: spans_of_job
-- By editgroup. One that was split from another has a later number, but edits as early as those.
SELECT span.first_edit, span.last_edit
FROM editgroup CROSS JOIN span
WHERE editgroup.job = :job AND editgroup.id >= :editgroup
  AND span.editgroup = editgroup.id AND span.changed & :bits = :bits
  AND (editgroup.id > :editgroup OR span.last_edit > :after)
ORDER BY editgroup.id, span.first_edit + 0
LIMIT :limit;

-- name: in_span
SELECT id
FROM edit
WHERE id > :after AND id <= :last AND changed & :bits = :bits AND editgroup IS NOT NULL
  AND (
    :new = ''
    OR mimetype = (SELECT id FROM mimetype WHERE name = :new)
    AND (SELECT mimetype FROM edit AS old WHERE old.id = edit.prev)
        = (SELECT id FROM mimetype WHERE name = :old)
  )
ORDER BY id
LIMIT :limit;

-- name: with_heads
SELECT edit.id, edit.prev, edit.editgroup, file.id, file.head
FROM integers(:editgroups) AS wanted CROSS JOIN span CROSS JOIN edit CROSS JOIN file
WHERE span.editgroup = wanted.value
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND file.id = edit.file;

-- name: since
-- The edits of some files, from their heads back to an edit's number.
WITH RECURSIVE chain (file, edit) AS (
    SELECT file.id, file.head
    FROM integers(:ids) AS wanted CROSS JOIN file
    WHERE file.id = wanted.value
    UNION ALL
    SELECT chain.file, edit.prev
    FROM chain CROSS JOIN edit
    WHERE edit.id = chain.edit AND edit.prev < edit.id AND edit.prev >= :first
)
SELECT {columns} FROM chain {grouping};

-- name: first_edit
SELECT coalesce(min(first_edit + 0), 0)
FROM span
WHERE editgroup = (SELECT min(id) FROM editgroup WHERE job = :job);

-- name: of_file
-- From the head, or from the edit before one of the file's own.
WITH RECURSIVE chain (edit, depth) AS (
    SELECT coalesce(
        (SELECT coalesce(prev, 0) FROM edit WHERE id = :before AND file = :file),
        (SELECT head FROM file WHERE id = :file),
        0
    ), 1
    UNION ALL
    SELECT edit.prev, chain.depth + 1
    FROM chain CROSS JOIN edit
    WHERE edit.id = chain.edit AND edit.prev < edit.id AND chain.depth < :limit
)
SELECT edit FROM chain ORDER BY depth;

-- name: waiting_spans
SELECT span.first_edit, span.last_edit - span.first_edit + 1
FROM editgroup CROSS JOIN span
WHERE submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
  AND span.editgroup = editgroup.id
LIMIT :limit;

-- name: of_file_in_spans
SELECT edit.id
FROM integers(:spans) AS wanted CROSS JOIN span CROSS JOIN edit
WHERE span.first_edit = wanted.value AND edit.file = :file
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup;

-- name: accepted_spans
SELECT span.first_edit, span.last_edit
FROM editgroup CROSS JOIN span
WHERE editgroup.{column} = :target AND editgroup.id % :stride = 0
  AND accepted IS NOT NULL AND span.editgroup = editgroup.id;

-- name: idents
SELECT file.ident
FROM integers(:edits) AS wanted CROSS JOIN edit CROSS JOIN file
WHERE edit.id = wanted.value AND edit.editgroup IS NOT NULL AND file.id = edit.file;
