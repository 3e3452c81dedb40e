-- name: InsertCluster :execrows
INSERT INTO clusters (one, authority, authority_key, leader, leader_until) VALUES (1, $1, $2, '', 0) ON CONFLICT DO NOTHING;

-- name: GetCluster :one
SELECT * FROM clusters;

-- name: ClaimLeader :execrows
UPDATE clusters SET leader = sqlc.arg(node), leader_until = sqlc.arg(until)
WHERE (leader = sqlc.arg(node) OR leader_until <= sqlc.arg(now))
AND EXISTS (SELECT 1 FROM nodes WHERE nodes.name = sqlc.arg(node) AND nodes.fence = sqlc.arg(fence));

-- name: ResignLeader :exec
UPDATE clusters SET leader = '', leader_until = 0
WHERE leader = $1 AND EXISTS (SELECT 1 FROM nodes WHERE nodes.name = $1 AND nodes.fence = $2);

-- name: ListNodes :many
SELECT * FROM nodes WHERE public_key <> '' ORDER BY name;

-- name: GetNode :one
SELECT * FROM nodes WHERE name = $1;

-- name: AdmitNode :execrows
INSERT INTO nodes (name, public_key, role, region) VALUES ($1, $2, $3, $4)
ON CONFLICT (name) DO UPDATE SET public_key = excluded.public_key, role = excluded.role, region = excluded.region
WHERE nodes.public_key IN ('', excluded.public_key);

-- A join that broke may be repeated under another name.
-- name: ForgetUnstartedNode :exec
UPDATE nodes SET public_key = '' WHERE public_key = $1 AND seen_at = 0;

-- name: DescribeNode :exec
UPDATE nodes SET role = $2, region = $3, address = $4, version = $5, failover_after = $6 WHERE name = $1;

-- name: SetNodeDraining :execrows
UPDATE nodes SET draining = $2 WHERE name = $1 AND public_key <> '';

-- name: RemoveNode :exec
UPDATE nodes SET public_key = '', fence = fence + 1, draining = FALSE, address = '', version = '', holder = '',
    lease_until = 0, seen_at = 0, serving = FALSE, report = '{}'
WHERE name = $1;

-- name: DeleteCachedStepsOnNode :exec
DELETE FROM cached_steps WHERE node = $1;

-- name: NodeHoldings :one
SELECT (SELECT COUNT(*) FROM machines WHERE machines.node = $1) AS machines,
    (SELECT COUNT(*) FROM volumes WHERE volumes.node = $1) AS volumes,
    (SELECT COUNT(*) FROM images WHERE images.node = $1) AS images;

-- name: CountMachinesByNode :many
SELECT node, COUNT(*) AS machines FROM machines GROUP BY node;

-- name: TakeLease :one
UPDATE nodes SET fence = fence + 1, holder = sqlc.arg(holder), serving = FALSE
WHERE name = sqlc.arg(name) AND public_key = sqlc.arg(public_key) AND (holder = sqlc.arg(holder) OR lease_until <= sqlc.arg(now))
RETURNING *;

-- A lease never gets shorter, since a watchdog may have been told of the longer one.
-- name: RenewLease :execrows
UPDATE nodes SET lease_until = CASE WHEN lease_until > sqlc.arg(until) THEN lease_until ELSE sqlc.arg(until) END,
    seen_at = sqlc.arg(now), serving = sqlc.arg(serving), report = COALESCE(NULLIF(CAST(sqlc.arg(report) AS TEXT), ''), report)
WHERE name = sqlc.arg(name) AND fence = sqlc.arg(fence);

-- name: EndLease :exec
UPDATE nodes SET lease_until = $3, serving = FALSE WHERE name = $1 AND fence = $2;

-- name: TakeFence :execrows
UPDATE nodes SET fence = fence + 1 WHERE name = $1 AND lease_until <= $2;

-- name: InsertJoinToken :exec
INSERT INTO join_tokens (hash, expires_at, public_key) VALUES ($1, $2, '');

-- name: UseJoinToken :execrows
UPDATE join_tokens SET public_key = sqlc.arg(public_key)
WHERE hash = sqlc.arg(hash) AND expires_at > sqlc.arg(now) AND (public_key = '' OR public_key = sqlc.arg(public_key));

-- name: DeleteJoinTokens :exec
DELETE FROM join_tokens WHERE public_key = sqlc.arg(public_key) OR expires_at <= sqlc.arg(now);
