-- name: WholeVolumesOnNode :many
SELECT * FROM volumes WHERE node = $1 ORDER BY org, name;

-- name: PutArrival :exec
INSERT INTO arrivals (machine, state, resting) VALUES ($1, $2, $3)
ON CONFLICT (machine) DO UPDATE SET state = excluded.state, resting = excluded.resting;

-- name: GetArrival :one
SELECT * FROM arrivals WHERE machine = $1;

-- name: ArrivalsOnNode :many
SELECT m.id, m.org, m.name FROM arrivals a JOIN machines m ON m.id = a.machine WHERE m.node = $1;

-- name: DeleteArrival :exec
DELETE FROM arrivals WHERE machine = $1;

-- name: PutOutage :execrows
INSERT INTO outages (name, lease_until) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET lease_until = excluded.lease_until WHERE outages.lease_until <> excluded.lease_until;

-- name: PutFailover :exec
INSERT INTO failovers (machine, from_node, created_at, backup_at, missing, lost, salvaged) VALUES ($1, $2, $3, $4, $5, $6, '')
ON CONFLICT (machine) DO UPDATE SET from_node = excluded.from_node, created_at = excluded.created_at,
    backup_at = excluded.backup_at, missing = excluded.missing, lost = excluded.lost, salvaged = '';

-- name: GetFailover :one
SELECT * FROM failovers WHERE machine = $1;

-- name: NoteSalvage :exec
UPDATE failovers SET salvaged = salvaged || CAST(sqlc.arg(checkpoint) AS TEXT) || ' ' WHERE machine = sqlc.arg(machine) AND from_node = sqlc.arg(from_node);

-- name: InsertStrandedCheckpoint :exec
INSERT INTO stranded_checkpoints (machine, position, node, record) VALUES ($1, $2, $3, $4);

-- name: StrandedCheckpointsOnNode :many
SELECT * FROM stranded_checkpoints WHERE node = $1 ORDER BY machine, position;

-- name: DeleteStrandedCheckpoint :execrows
DELETE FROM stranded_checkpoints WHERE machine = $1 AND position = $2;

-- name: PutStrandedVolume :exec
INSERT INTO stranded_volumes (volume, node, version, writer) VALUES ($1, $2, $3, $4)
ON CONFLICT (volume, node) DO UPDATE SET version = excluded.version, writer = excluded.writer;

-- name: StrandedVolumesOnNode :many
SELECT * FROM stranded_volumes WHERE node = $1;

-- name: DeleteStrandedVolume :exec
DELETE FROM stranded_volumes WHERE volume = $1 AND node = $2;
