-- name: TickArchiveClock :one
-- The time only keeps numbers from coming again after the database has been restored.
INSERT INTO archive_state (id, clock, collection) VALUES (1, $1, 0)
ON CONFLICT (id) DO UPDATE SET
    clock = CASE WHEN excluded.clock > archive_state.clock THEN excluded.clock ELSE archive_state.clock + 1 END
RETURNING clock, collection;

-- name: SwapArchiveCollection :execrows
UPDATE archive_state SET collection = sqlc.arg(next) WHERE collection = sqlc.arg(present);

-- name: AddArchiveHold :exec
INSERT INTO archive_holds (number, renewed_at) VALUES ($1, $2);

-- name: RenewArchiveHold :execrows
UPDATE archive_holds SET renewed_at = $1 WHERE number = $2 AND NOT revoked;

-- name: ReleaseArchiveHold :exec
DELETE FROM archive_holds WHERE number = $1 AND NOT revoked;

-- name: RevokeArchiveHolds :exec
UPDATE archive_holds SET revoked = TRUE WHERE number < $1 AND renewed_at < $2 AND NOT revoked;

-- name: CountArchiveHolds :one
SELECT COUNT(*) FROM archive_holds WHERE number < $1 AND NOT revoked;

-- name: RevokedArchiveHolds :many
SELECT number FROM archive_holds WHERE revoked;

-- name: AddArchiveRef :exec
INSERT INTO archive_refs (ref, hold) VALUES ($1, $2)
ON CONFLICT (ref) DO UPDATE SET hold = excluded.hold WHERE archive_refs.hold < excluded.hold;

-- name: KeepArchiveRef :execrows
UPDATE archive_refs SET hold = CASE WHEN hold < $1 THEN $1 ELSE hold END WHERE ref = $2 AND NOT damaged;

-- name: ArchiveRefs :many
SELECT ref FROM archive_refs;

-- name: DropArchiveRef :execrows
DELETE FROM archive_refs WHERE ref = $1 AND hold < $2;

-- name: DistrustArchiveRef :exec
UPDATE archive_refs SET damaged = TRUE WHERE ref = $1;

-- name: SaveArchiveDamage :exec
INSERT INTO archive_damage (hash, hold, repaired) VALUES ($1, $2, $3)
ON CONFLICT (hash, hold) DO UPDATE SET repaired = excluded.repaired;

-- name: ArchiveDamage :many
SELECT hold, repaired FROM archive_damage WHERE hash = $1;
