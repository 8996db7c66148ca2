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

-- name: editgroups_of_job
SELECT id FROM editgroup WHERE job = :job AND id > :after ORDER BY id LIMIT :limit;

-- name: spanned
SELECT span.editgroup, sum(span.last_edit - span.first_edit + 1)
FROM integers(:editgroups) AS wanted CROSS JOIN span
WHERE span.editgroup = wanted.value
GROUP BY span.editgroup;

-- name: dropped
SELECT count(*)
FROM span CROSS JOIN edit
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup IS NULL;

-- name: moved_on
SELECT edit.id, file.head
FROM span CROSS JOIN edit CROSS JOIN file
WHERE span.editgroup = :editgroup
  AND edit.id BETWEEN span.first_edit AND span.last_edit AND edit.editgroup = span.editgroup
  AND file.id = edit.file AND file.head IS DISTINCT FROM edit.prev;

-- name: was_submitted
SELECT 1 FROM editgroup
WHERE id = (SELECT min(id) FROM editgroup WHERE job = :job) AND submitted IS NOT NULL;

-- name: decisions
SELECT count(*), count(accepted), count(rejected), count(CASE WHEN accepted >= :since THEN 1 END)
FROM editgroup
WHERE job = :job;

-- name: count_waiting
SELECT count(*) FROM editgroup
WHERE job = :job AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL;

-- name: waiting_jobs
SELECT id
FROM job
WHERE id > :after AND EXISTS (
    SELECT 1 FROM editgroup
    WHERE editgroup.job = job.id AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
)
ORDER BY id
LIMIT :limit;

-- name: accepted_spans
SELECT span.first_edit, span.last_edit
FROM editgroup CROSS JOIN span
WHERE editgroup.{column} = :target AND editgroup.id % :stride = 0
  AND accepted IS NOT NULL AND span.editgroup = editgroup.id;

-- name: undone_by
SELECT max(id) FROM job WHERE undoes = :target AND is_final_undo = 1 AND state <> 'rejected';

-- name: rejects
SELECT id, outcome, reason, subject, line, text
FROM reject
WHERE job = :job AND id > :after AND :outcome IN (outcome, '')
ORDER BY id
LIMIT :limit;

-- name: rejected_outcomes
SELECT DISTINCT outcome FROM reject WHERE job = :job;

-- name: comments
SELECT annotation.id, editgroup.id, annotation.created, comment, annotation.extra,
       editor.ident, editor.name, is_admin, is_bot, is_active
FROM editgroup CROSS JOIN annotation CROSS JOIN editor
WHERE editgroup.{column} = :target AND annotation.editgroup = editgroup.id
  AND annotation.id < :before AND editor.id = annotation.editor
ORDER BY annotation.id + 0 DESC
LIMIT :limit;
