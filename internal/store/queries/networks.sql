-- name: InsertNetwork :exec
INSERT INTO networks (org, name, created_at) VALUES ($1, $2, $3);

-- name: GetNetwork :one
SELECT * FROM networks WHERE org = $1 AND name = $2;

-- This changes nothing, and keeps other nodes from the row until the commit.
-- name: HoldNetwork :one
UPDATE networks SET created_at = created_at WHERE org = $1 AND name = $2 RETURNING *;

-- name: MachinesOnNetworks :many
SELECT m.name, m.labels, m.networks, m.intent, p.number
FROM machines m JOIN peer_numbers p ON p.machine = m.id WHERE m.org = $1 AND m.networks <> '' ORDER BY m.name;

-- name: ListNetworks :many
SELECT * FROM networks WHERE org = $1 ORDER BY name;

-- name: DeleteNetwork :exec
DELETE FROM networks WHERE org = $1 AND name = $2;

-- name: NextPeerNumber :one
INSERT INTO peer_counters (org, issued) VALUES ($1, 1)
ON CONFLICT (org) DO UPDATE SET issued = peer_counters.issued + 1
RETURNING issued;

-- name: InsertPeerNumber :exec
INSERT INTO peer_numbers (machine, number) VALUES ($1, $2);

-- name: PeerNumbersOnNode :many
SELECT machines.id, machines.org, machines.name, peer_numbers.number
FROM peer_numbers JOIN machines ON machines.id = peer_numbers.machine WHERE machines.node = $1;
