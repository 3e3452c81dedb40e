-- name: InsertVolume :exec
INSERT INTO volumes (id, org, node, name, size_bytes, vm_written, cloned_from, cloned_for, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: GetVolume :one
SELECT * FROM volumes WHERE org = $1 AND name = $2;

-- name: ListVolumes :many
SELECT * FROM volumes WHERE org = $1 ORDER BY name;

-- name: VolumesOnNode :many
SELECT id FROM volumes WHERE node = $1;

-- name: MarkVolumeVMWritten :exec
UPDATE volumes SET vm_written = TRUE WHERE id = $1;

-- name: DeleteVolume :exec
DELETE FROM volumes WHERE id = $1;

-- name: DeleteUnbornVolumes :many
DELETE FROM volumes
WHERE cloned_for IN (SELECT machines.id FROM machines WHERE machines.id = $1 AND machines.intent = 'create')
RETURNING id;
