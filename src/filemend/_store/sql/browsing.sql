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
