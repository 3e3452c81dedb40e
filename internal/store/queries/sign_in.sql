-- name: CountDomainJoins :one
SELECT count(*) FROM domain_joins WHERE org = $1 AND issuer = $2 AND subject = $3;

-- name: InsertDomainJoin :exec
INSERT INTO domain_joins (org, issuer, subject) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING;
