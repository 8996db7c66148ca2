-- name: numbered
SELECT editgroup.id, created, description, extra, job, job.undoes,
       submitted, rejected, accepted, changelog_index,
       editor.ident, editor.name, is_admin, is_bot, is_active
FROM integers(:ids) AS wanted
CROSS JOIN editgroup
JOIN editor ON editor.id = editgroup.editor
LEFT JOIN job ON job.id = editgroup.job
WHERE editgroup.id = wanted.value;

-- name: last_changelog_index
SELECT coalesce(max(changelog_index), 0) FROM editgroup WHERE changelog_index IS NOT NULL;

-- name: accepted_sizes
SELECT id, (SELECT coalesce(sum(last_edit - first_edit + 1), 0) FROM span WHERE editgroup = own.id)
FROM editgroup AS own
WHERE {column} = :target AND accepted IS NOT NULL
ORDER BY id;

-- name: log_as_accepted
UPDATE editgroup SET accepted = :now, changelog_index = :index WHERE id = :id;
