-- name: can_record
-- Changes nothing, but is refused wherever a record would be.
DELETE FROM audit WHERE id = 0;

-- name: save
UPDATE audit SET report = :report WHERE id = :id;

-- name: page
SELECT report FROM audit WHERE id < :before ORDER BY id DESC LIMIT :limit;

-- name: unended
SELECT id, report FROM audit
WHERE id >= :first AND id < :before AND report LIKE :pattern
ORDER BY id;

-- name: findings
SELECT id, finding
FROM finding
WHERE audit = :audit AND id > :after AND verdict = coalesce(:verdict, verdict)
ORDER BY id
LIMIT :limit;

-- name: locations_ever
SELECT id FROM integers(:files) AS wanted CROSS JOIN location WHERE file = wanted.value;

-- name: checks
SELECT id, checked, result
FROM integers(:ids) AS wanted CROSS JOIN fixity_check
WHERE id >= wanted.value * :audits AND id < (wanted.value + 1) * :audits;

-- name: runs
SELECT audit, checked, locations FROM intact_run WHERE block = :block;

-- name: forget_checks
DELETE FROM fixity_check WHERE id IN (SELECT value FROM integers(:ids) AS overruled);

-- name: note_result
UPDATE location
SET checked = :checked, result = :result, found = :found,
    failing_since = CASE WHEN :is_failed = 1 THEN coalesce(
        CASE WHEN result NOT IN ('intact', 'unverified', 'unfetched')
             THEN coalesce(failing_since, nullif(checked, 0)) END, :checked
    ) END,
    confirmed = (SELECT head FROM file WHERE file.id = location.file AND :is_confirmed = 1)
WHERE id IN (SELECT value FROM integers(:ids) AS checked_now);

-- name: note_sound
UPDATE location SET checked = :checked, result = 'intact', found = NULL
WHERE id IN (SELECT value FROM integers(:ids) AS sound) AND epoch + 0 = :epoch;

-- name: note_confirmed
UPDATE location
SET confirmed = (
    SELECT CASE WHEN head IN (SELECT value FROM integers(:versions) AS verified) THEN head END
    FROM file WHERE file.id = location.file
)
WHERE id IN (SELECT value FROM integers(:ids) AS sound);

-- name: note_unfetched
UPDATE location SET result = 'unfetched', found = NULL
WHERE id IN (SELECT value FROM integers(:ids) AS absent) AND coalesce(result, '') <> 'unfetched';
