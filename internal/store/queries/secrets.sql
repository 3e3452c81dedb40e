-- name: SaveSecret :exec
INSERT INTO secrets (id, org, name, version, metadata, sealed, created_at, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (id) DO UPDATE SET
    version = excluded.version, metadata = excluded.metadata, sealed = excluded.sealed, updated_at = excluded.updated_at;

-- name: AllSecrets :many
SELECT * FROM secrets;

-- name: DeleteSecret :exec
DELETE FROM secrets WHERE id = $1;
