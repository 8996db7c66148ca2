-- name: waiting
SELECT id
FROM editgroup
WHERE job = :job AND id > :after
  AND submitted IS NOT NULL AND accepted IS NULL AND rejected IS NULL
ORDER BY id
LIMIT :limit;

-- name: is_open
SELECT 1 FROM editgroup WHERE id = :id AND accepted IS NULL AND rejected IS NULL;

-- name: reject
UPDATE editgroup SET rejected = :now
WHERE id IN (SELECT value FROM integers(:ids) AS wanted) AND accepted IS NULL AND rejected IS NULL;
