-- name: InsertPublishedPort :exec
INSERT INTO published_ports (machine, host_address, host_port, port, created_at) VALUES ($1, $2, $3, $4, $5);

-- name: DeletePublishedPort :exec
DELETE FROM published_ports WHERE machine = $1 AND host_port = $2;

-- name: PublishedPorts :many
SELECT machines.org, machines.name, published_ports.* FROM published_ports
JOIN machines ON machines.id = published_ports.machine
WHERE machines.node = @node OR CAST(@everywhere AS BOOLEAN) ORDER BY published_ports.created_at;
