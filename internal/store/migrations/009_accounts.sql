-- +goose Up
ALTER TABLE organizations ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;

-- A user lasts as long as any of their memberships.
CREATE TABLE users (
    id      TEXT PRIMARY KEY,
    email   TEXT NOT NULL UNIQUE, -- in lower case
    issuer  TEXT NOT NULL, -- who they are to a sign-in provider, or '' before their first sign-in
    subject TEXT NOT NULL
);

CREATE TABLE members (
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    user_id    TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (org, user_id)
);

-- A token that has ended keeps its row while its machines count against its makers.
ALTER TABLE tokens ADD COLUMN id TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN parent TEXT NOT NULL DEFAULT ''; -- the id of the token that made it
ALTER TABLE tokens ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN role TEXT NOT NULL DEFAULT 'admin'; -- the highest that it can have
ALTER TABLE tokens ADD COLUMN operator BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE tokens ADD COLUMN limits TEXT NOT NULL DEFAULT '{}';
ALTER TABLE tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN revoked_at BIGINT NOT NULL DEFAULT 0;
UPDATE tokens SET id = name, operator = TRUE; -- the admin token is the only one so far
CREATE UNIQUE INDEX tokens_by_id ON tokens (id);
CREATE INDEX url_grants_by_token ON url_grants (token);
