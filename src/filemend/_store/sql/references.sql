-- name: settled
FROM lookup_{kind}
CROSS JOIN file
CROSS JOIN edit
LEFT JOIN content ON content.id = edit.content
WHERE key BETWEEN :stem AND CAST(:stem AS BIGINT) + :last
  AND file.id = key & :last AND edit.id = file.head;

-- name: history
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

-- name: naming_a_revision
-- The edits of some files whose revision was loaded or returned to, and so follows from no row.
WITH RECURSIVE chain (id, prev, revision) AS (
    SELECT edit.id, edit.prev, edit.revision
    FROM integers(:files) AS wanted CROSS JOIN file CROSS JOIN edit
    WHERE file.id = wanted.value AND edit.id IN (file.head, file.draft)
    UNION ALL
    SELECT edit.id, edit.prev, edit.revision
    FROM chain CROSS JOIN edit
    WHERE edit.id = chain.prev AND edit.id < chain.id
)
SELECT id FROM chain WHERE revision IS NOT NULL;
