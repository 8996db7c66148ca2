-- name: by_folder
-- This and the next two are the ways to come by locations.
folder CROSS JOIN location {joined} WHERE location.folder = folder.id AND location.is_held + 0 = 1;

-- name: by_location
location {joined} LEFT JOIN folder ON folder.id = location.folder WHERE location.is_held + 0 = 1;

-- name: by_age
location {joined} LEFT JOIN folder ON folder.id = location.folder
WHERE location.is_held = 1 AND location.folder IS NOT NULL AND location.volume = :volume;

-- name: by_ids
-- Before `by_location`, and with `has_id`.
integers(:ids) AS named CROSS JOIN;

-- name: in_folder
-- The rest are conditions. Between a folder's own key and its contents lie its neighbours with
-- longer names.
AND folder.volume = :volume AND folder.sort_key >= :own AND folder.sort_key < :past
AND (folder.sort_key = :own OR folder.sort_key >= :inside);

-- name: in_volume
AND folder.volume = :volume;

-- name: at_path
AND folder.volume = :volume AND folder.sort_key = :folder AND location.sort_key = :key;

-- name: of_volume
AND location.volume + 0 = :volume;

-- name: has_path
AND location.folder + 0 IS NOT NULL;

-- name: by_id_alone
AND id_hash >= 0 AND location.folder IS NULL;

-- name: name
AND name_hash = :name;

-- name: has_id
AND location.id = named.value;

-- name: id
AND id_hash = :id_hash AND owner_id = :id;

-- name: is_at_risk
AND result <> 'intact';

-- name: is_fetched
AND result <> 'unfetched';

-- name: result
AND result = :result;

-- name: in_epoch
AND location.epoch = :epoch;

-- name: before_epoch
AND location.epoch < :epoch;

-- name: after_epoch
AND location.epoch > :epoch;

-- name: still_counts
-- A pass does not outlast a move.
AND (result <> 'unverified' AND result <> 'intact' OR location.epoch + 0 = {epoch});

-- name: is_old
AND checked < :checked_before;

-- name: is_due
AND (checked + 0 < :checked_before OR location.epoch + 0 <> {epoch});
