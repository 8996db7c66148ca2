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
