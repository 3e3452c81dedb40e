-- name: Roster :many
SELECT m.id, m.name, m.node, m.networks, m.intent, p.number
FROM machines m JOIN peer_numbers p ON p.machine = m.id WHERE m.org = $1 AND m.networks <> '';

-- name: PeerNumberOf :one
SELECT number FROM peer_numbers WHERE machine = $1;
