-- name: changelog
SELECT id FROM editgroup WHERE changelog_index < :before ORDER BY changelog_index DESC LIMIT :limit;

-- name: changelog_after
SELECT id FROM editgroup WHERE changelog_index > :after ORDER BY changelog_index LIMIT :limit;

-- name: of_editor
SELECT id FROM editgroup WHERE editor = :editor AND id < :before;

-- name: waiting
SELECT id FROM editgroup WHERE submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL;

-- name: waiting_outside_jobs
SELECT id
FROM editgroup
WHERE job IS NULL AND id > :after
  AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
ORDER BY id
LIMIT :limit;

-- name: of_job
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
