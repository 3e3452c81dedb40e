-- What a cluster's nodes ask in order to hold an organization to its limits together.

-- name: CountPlaces :one
SELECT COUNT(CASE WHEN busy THEN 1 END) AS running, COUNT(CASE WHEN NOT busy AND state = 'paused' THEN 1 END) AS paused
FROM (
    SELECT m.state, (m.state = 'running' OR m.intent = 'create' OR EXISTS (SELECT 1 FROM running_claims c WHERE c.machine = m.id)) AS busy
    FROM machines m WHERE m.org = @org AND m.id <> @apart_from
) places;

-- name: InsertRunningClaim :exec
INSERT INTO running_claims (id, machine, node) SELECT CAST(@claim AS TEXT), m.id, m.node FROM machines m WHERE m.id = @machine;

-- name: DeleteRunningClaim :exec
DELETE FROM running_claims WHERE id = $1;

-- name: DeleteRunningClaimsOfNode :exec
DELETE FROM running_claims WHERE node = $1;

-- name: NodesOfLatestPaused :many
SELECT node FROM machines WHERE org = @org AND state = 'paused' ORDER BY last_paused_at DESC, id LIMIT @max_rows;

-- name: InsertCreation :exec
INSERT INTO creations (org, created_at) VALUES ($1, $2);

-- name: CreationsAfter :many
SELECT created_at FROM creations WHERE org = $1 AND created_at > $2 ORDER BY created_at;

-- name: DeleteCreationsUpTo :exec
DELETE FROM creations WHERE created_at <= $1;

-- name: CreatorsInOrg :many
SELECT creator_token, COUNT(*) AS machines FROM machines WHERE org = $1 GROUP BY creator_token;

-- name: MachinesOfFamily :many
SELECT * FROM machines WHERE org = $1 AND family = $2;

-- name: MachinesOfOrg :many
SELECT * FROM machines WHERE org = $1 ORDER BY name;

-- name: StoredElsewhere :one
SELECT CAST(COALESCE(SUM(stored_bytes), 0) AS BIGINT) FROM usage_subjects WHERE org = $1 AND node <> $2 AND deleted_at = 0;

-- name: RetireUsageSubjects :exec
UPDATE usage_subjects SET deleted_at = @now, stored_at = @now, stored_bytes = 0
WHERE node = @node AND deleted_at = 0 AND CAST(@subject AS TEXT) IN ('', id);

-- name: DeleteUsageReadingsOfNode :exec
DELETE FROM usage_readings WHERE node = $1;
