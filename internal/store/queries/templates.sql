-- name: InsertTemplateTag :exec
INSERT INTO template_tags (org, image, template, name, tag, build, sandbox, start_command, ready_command, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: GetTemplateTag :one
SELECT * FROM template_tags WHERE org = $1 AND image = $2;

-- name: TagsOfTemplate :many
SELECT * FROM template_tags WHERE org = $1 AND template = $2 ORDER BY tag;

-- name: ListTemplateTags :many
SELECT * FROM template_tags WHERE org = $1 ORDER BY name, tag;

-- name: InsertTemplateBuild :exec
INSERT INTO template_builds (id, org, node, template, name, cpus, memory_bytes, status, failed_step, reason, created_at, finished_at, log)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, '', '', $9, 0, '[]');

-- name: FinishTemplateBuild :exec
UPDATE template_builds SET status = $2, failed_step = $3, reason = $4, finished_at = $5, log = $6 WHERE id = $1;

-- name: FailUnfinishedTemplateBuilds :exec
UPDATE template_builds SET status = 'error', reason = $2, finished_at = $3 WHERE node = $1 AND finished_at = 0;

-- name: GetTemplateBuild :one
SELECT * FROM template_builds WHERE org = $1 AND template = $2 AND id = $3;

-- name: ListTemplateBuilds :many
SELECT id, template, name, cpus, memory_bytes, status, created_at, finished_at FROM template_builds WHERE org = $1 ORDER BY created_at DESC, id;

-- name: DeleteTemplateBuild :exec
DELETE FROM template_builds WHERE id = $1;

-- name: DeleteBuildsOfTemplate :exec
DELETE FROM template_builds WHERE org = $1 AND template = $2;

-- name: InsertCachedStep :exec
INSERT INTO cached_steps (disk, org, node, digest, parent, step, note, owner, used_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: TouchCachedStep :exec
UPDATE cached_steps SET owner = $2, used_at = $3 WHERE disk = $1;

-- name: CachedStepsOnNode :many
SELECT * FROM cached_steps WHERE node = $1;

-- name: DeleteCachedStep :exec
DELETE FROM cached_steps WHERE disk = $1;
