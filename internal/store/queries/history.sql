-- name: GetMachine :one
SELECT * FROM machines WHERE id = $1 AND intent NOT IN ('create', 'destroy');

-- name: ListForks :many
SELECT * FROM machines
WHERE parent_id = $1 AND parent_id <> '' AND intent NOT IN ('create', 'destroy') ORDER BY created_at, name;

-- name: ReparentCheckpoints :exec
UPDATE checkpoints SET parent = @heir WHERE machine = @machine AND parent = @deleted;

-- name: ReparentForks :exec
UPDATE machines SET fork_point = @heir WHERE parent_id = @machine AND parent_id <> '' AND fork_point = @deleted;

-- name: UsageAt :many
SELECT * FROM usage_buckets WHERE org = $1 AND start_at = $2 AND span IN (3600000, 86400000) AND subject = $3;
