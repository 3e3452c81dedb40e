-- name: InsertImage :exec
INSERT INTO images (
    org, name, node, digest, config, source, created_at, disk, snapshot, agent, runtime,
    base, isolation, cpus, memory_bytes, disk_bytes, processes, environment, privileges, resources
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20);

-- name: GetImage :one
SELECT * FROM images WHERE org = $1 AND name = $2;

-- name: ListImages :many
SELECT * FROM images WHERE org = $1 ORDER BY name;

-- name: ImagesOnNode :many
SELECT * FROM images WHERE node = $1;

-- name: DeleteImage :exec
DELETE FROM images WHERE org = $1 AND name = $2;

-- One statement sees one instant, while a digest may pass from a machine to its
-- checkpoint and back.
-- name: BlobsOfMachines :many
SELECT m.image_digest AS digest FROM machines m WHERE m.node = $1
UNION SELECT m.agent FROM machines m WHERE m.node = $1 AND m.state <> 'stopped'
UNION SELECT m.runtime FROM machines m WHERE m.node = $1 AND m.state <> 'stopped'
UNION SELECT c.agent FROM checkpoints c JOIN machines m ON m.id = c.machine WHERE m.node = $1
UNION SELECT c.runtime FROM checkpoints c JOIN machines m ON m.id = c.machine WHERE m.node = $1;

-- name: SavedMemoryNeeds :one
SELECT EXISTS (
    SELECT 1 FROM checkpoints c WHERE c.agent = @digest AND c.agent <> '' AND (SELECT m.node FROM machines m WHERE m.id = c.machine) = CAST(@node AS TEXT)
    UNION ALL
    SELECT 1 FROM checkpoints c WHERE c.runtime = @digest AND c.runtime <> '' AND (SELECT m.node FROM machines m WHERE m.id = c.machine) = CAST(@node AS TEXT)
);
