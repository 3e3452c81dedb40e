-- name: EnsureRecoveryState :exec
INSERT INTO recovery_state (one) VALUES (1) ON CONFLICT (one) DO NOTHING;

-- name: GetRecoveryState :one
SELECT * FROM recovery_state;

-- name: WantRecoveryPoint :exec
UPDATE recovery_state SET wanted_at = $1 WHERE wanted_at < $1;

-- name: BeginRecoveryPoint :execrows
UPDATE recovery_state SET archive = sqlc.arg(archive), latest = sqlc.arg(name), pending = sqlc.arg(pending) WHERE latest = sqlc.arg(previous);

-- name: CoverWithRecoveryPoint :exec
UPDATE recovery_state SET covers_at = $1, pending = '', failure = '', failed_at = 0 WHERE latest = $2;

-- name: FailRecoveryPoint :exec
UPDATE recovery_state SET failure = $1, failed_at = $2;

-- name: CoverNothing :exec
UPDATE recovery_state SET covers_at = 0;

-- name: NoteCollection :exec
UPDATE recovery_state SET collected_at = $1;

-- name: RegionsInUse :many
SELECT DISTINCT n.region FROM nodes n
WHERE n.name IN (SELECT m.node FROM machines m UNION SELECT v.node FROM volumes v) ORDER BY 1;

-- name: CountStartedNodes :one
SELECT COUNT(*) FROM nodes WHERE seen_at > 0;

-- name: DeleteAllWebhooks :exec
DELETE FROM webhooks;

-- name: SetRefDamaged :exec
UPDATE archived_files SET damaged = $2 WHERE ref = $1;

-- name: DeleteBucket :exec
DELETE FROM bucket;
