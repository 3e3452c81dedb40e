-- name: ListOrganizations :many
SELECT * FROM organizations;

-- name: InsertOrganization :exec
INSERT INTO organizations (name, created_at) VALUES ($1, $2);

-- name: CountHoldings :one
SELECT (SELECT COUNT(*) FROM machines m WHERE m.org = @org) AS machines,
       (SELECT COUNT(*) FROM volumes v WHERE v.org = @org) AS volumes,
       (SELECT COUNT(*) FROM images i WHERE i.org = @org) AS images;

-- name: DeleteURLGrantsOfOrganization :exec
DELETE FROM url_grants WHERE org = $1;

-- name: DeleteTokensOfOrganization :exec
DELETE FROM tokens WHERE org = $1;

-- name: DeleteOrganization :exec
DELETE FROM organizations WHERE name = $1;

-- name: ListUsers :many
SELECT * FROM users;

-- name: SaveUser :exec
INSERT INTO users (id, email, issuer, subject) VALUES ($1, $2, $3, $4)
ON CONFLICT (id) DO UPDATE SET issuer = excluded.issuer, subject = excluded.subject;

-- name: DeleteUsersWithoutMembership :exec
DELETE FROM users WHERE id NOT IN (SELECT user_id FROM members);

-- name: ListMembers :many
SELECT * FROM members;

-- name: SaveMember :exec
INSERT INTO members (org, user_id, role, created_at) VALUES ($1, $2, $3, $4)
ON CONFLICT (org, user_id) DO UPDATE SET role = excluded.role;

-- name: DeleteMember :exec
DELETE FROM members WHERE org = $1 AND user_id = $2;
