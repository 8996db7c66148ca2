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
