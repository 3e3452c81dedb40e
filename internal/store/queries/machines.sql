-- name: InsertMachine :exec
INSERT INTO machines (
    id, org, node, name, parent, parent_id, isolation, isolation_reason, image, image_digest,
    cpus, memory_bytes, disk_bytes, processes, uid, environment, labels,
    state, intent, disk, snapshot, run, agent, runtime, boot_id,
    source, checkpoints, auto_checkpoints, created_at, updated_at, last_running_at, last_paused_at,
    creator, url_auth, url_private_access, family, self_forks, self_checkpoints, privileges, resources,
    next_cpus, next_memory_bytes, next_disk_bytes, wake_at, saved_stamp, image_config, volumes, next_volumes,
    egress, networks, creator_token, creator_user, head, branch, fork_point, fork_branch, fork_checkpoint,
    sandbox, deadline, held
) VALUES (
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
    $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32,
    $33, $34, $35, $36, $37, $38, $39, $40, $41, $42, $43, $44, $45, $46, $47, $48,
    $49, $50, $51, $52, $53, $54, $55, $56, $57, $58, $59, $60
);

-- name: UpdateMachine :exec
UPDATE machines SET
    labels = $2, state = $3, intent = $4, disk = $5, snapshot = $6, run = $7, agent = $8, runtime = $9,
    boot_id = $10, source = $11, checkpoints = $12, auto_checkpoints = $13,
    updated_at = $14, last_running_at = $15, last_paused_at = $16,
    url_auth = $17, url_private_access = $18, self_forks = $19, self_checkpoints = $20, privileges = $21, resources = $22,
    cpus = $23, memory_bytes = $24, disk_bytes = $25, next_cpus = $26, next_memory_bytes = $27, next_disk_bytes = $28,
    wake_at = $29, saved_stamp = $30, volumes = $31, next_volumes = $32, egress = $33, networks = $34, head = $35, branch = $36,
    sandbox = $37, deadline = $38, held = $39, image_config = $40
WHERE id = $1;

-- name: DeleteMachine :exec
DELETE FROM machines WHERE id = $1;

-- name: MachinesOnNode :many
SELECT * FROM machines WHERE node = $1;

-- name: ListMachines :many
SELECT * FROM machines
WHERE org = @org AND name > @after AND name LIKE @pattern AND intent NOT IN ('create', 'destroy')
ORDER BY name LIMIT @max_rows;

-- name: CountMachines :many
SELECT node, state, COUNT(*) AS total FROM machines
WHERE org = $1 AND intent NOT IN ('create', 'destroy') GROUP BY node, state;

-- name: InsertCheckpoint :exec
INSERT INTO checkpoints (
    machine, id, position, comment, automatic, source, disk, snapshot, agent, runtime, created_at,
    on_sleep, from_inside, cpus, memory_bytes, disk_bytes, parent, branch, undoes
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19);

-- name: GetCheckpoint :one
SELECT * FROM checkpoints WHERE machine = $1 AND id = $2;

-- name: ListCheckpoints :many
SELECT * FROM checkpoints WHERE machine = $1 ORDER BY position;

-- name: CheckpointsOnNode :many
SELECT checkpoints.* FROM checkpoints JOIN machines ON machines.id = checkpoints.machine WHERE machines.node = $1;

-- name: DeleteCheckpoint :exec
DELETE FROM checkpoints WHERE machine = $1 AND id = $2;

-- name: InsertEvent :one
INSERT INTO events (machine, position, type, message, created_at)
VALUES ($1, (SELECT COALESCE(MAX(e.position), 0) + 1 FROM events e WHERE e.machine = $1), $2, $3, $4)
RETURNING position;

-- name: DeleteEventsUpTo :exec
DELETE FROM events WHERE machine = $1 AND position <= $2;

-- name: ListEvents :many
SELECT * FROM events WHERE machine = $1 ORDER BY position;
