-- name: InsertEgressPolicy :exec
INSERT INTO egress_policies (ref, document, wanted_at) VALUES ($1, $2, $3)
ON CONFLICT (ref) DO UPDATE SET wanted_at = excluded.wanted_at;

-- name: GetEgressPolicy :one
SELECT document FROM egress_policies WHERE ref = $1;

-- name: ListEgressPolicies :many
SELECT * FROM egress_policies;

-- name: DeleteUnusedEgressPolicy :exec
DELETE FROM egress_policies WHERE egress_policies.ref = $1
AND NOT EXISTS (SELECT 1 FROM machines WHERE machines.egress = $1)
AND NOT EXISTS (SELECT 1 FROM egress_defaults WHERE egress_defaults.ref = $1);

-- name: DeleteAbandonedEgressPolicies :exec
DELETE FROM egress_policies WHERE wanted_at < $1
AND NOT EXISTS (SELECT 1 FROM machines WHERE machines.egress = egress_policies.ref)
AND NOT EXISTS (SELECT 1 FROM egress_defaults WHERE egress_defaults.ref = egress_policies.ref);

-- name: ListEgressDefaults :many
SELECT * FROM egress_defaults;

-- name: SetEgressDefault :exec
INSERT INTO egress_defaults (org, ref) VALUES ($1, $2) ON CONFLICT (org) DO UPDATE SET ref = excluded.ref;

-- name: DeleteEgressDefault :exec
DELETE FROM egress_defaults WHERE org = $1;

-- name: GetEgressRecords :one
SELECT state FROM egress_records WHERE machine = $1;

-- name: SaveEgressRecords :exec
INSERT INTO egress_records (machine, state)
SELECT id, CAST(@state AS TEXT) FROM machines WHERE id = @machine
ON CONFLICT (machine) DO UPDATE SET state = excluded.state;
