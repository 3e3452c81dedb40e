-- name: LocateSandbox :one
SELECT * FROM machines WHERE sandbox <> '' AND substr(sandbox, 8, 21) = CAST(sqlc.arg(id) AS TEXT) AND intent <> 'create';

-- name: SandboxesElsewhere :many
SELECT * FROM machines WHERE sandbox <> '' AND node <> $1 AND intent <> 'create' ORDER BY id;

-- name: SandboxesOfOrgElsewhere :many
SELECT * FROM machines WHERE org = $1 AND sandbox <> '' AND node <> $2 AND intent <> 'create' ORDER BY id;

-- name: VolumeUsersElsewhere :many
SELECT * FROM machines WHERE org = $1 AND node <> $2 AND (volumes <> '' OR next_volumes <> '') ORDER BY name;

-- name: LocateTemplateBuilds :many
SELECT id, template, node, finished_at FROM template_builds
WHERE org = sqlc.arg(org) AND (template = sqlc.arg(name_or_id) OR name = sqlc.arg(name_or_id)) ORDER BY created_at DESC, id;

-- name: SaveCertificateFile :exec
INSERT INTO certificate_files (name, content, modified_at) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET content = excluded.content, modified_at = excluded.modified_at;

-- name: GetCertificateFile :one
SELECT * FROM certificate_files WHERE name = $1;

-- name: ListCertificateFiles :many
SELECT name FROM certificate_files WHERE name >= sqlc.arg(first) AND name < sqlc.arg(beyond) ORDER BY name;

-- name: DeleteCertificateFiles :exec
DELETE FROM certificate_files WHERE name = sqlc.arg(name) OR name >= sqlc.arg(first) AND name < sqlc.arg(beyond);
