-- name: InsertConnector :exec
INSERT INTO connectors (id, org, name, settings, sealed, created_at, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: AllConnectors :many
SELECT * FROM connectors ORDER BY org, name;

-- name: UpdateConnector :exec
UPDATE connectors SET settings = $2, updated_at = $3 WHERE id = $1;

-- name: SealConnector :exec
UPDATE connectors SET sealed = $2 WHERE id = $1;

-- name: DeleteConnector :exec
DELETE FROM connectors WHERE id = $1;

-- name: InsertConnectorAuthority :exec
INSERT INTO connector_authorities (id, certificate, sealed_key, created_at) VALUES ($1, $2, $3, $4);

-- name: ConnectorAuthorities :many
SELECT * FROM connector_authorities ORDER BY created_at DESC;
