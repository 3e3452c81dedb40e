-- name: ListTopics :many
SELECT * FROM topic_versions;

-- name: AdvanceTopic :one
INSERT INTO topic_versions (name, version) VALUES ($1, 1)
ON CONFLICT (name) DO UPDATE SET version = topic_versions.version + 1
RETURNING version;
