-- +goose Up
-- What a person has allowed an OAuth client. Its rights, its expiry and its revocation
-- are those of its token, whose own secret nobody has.
CREATE TABLE oauth_grants (
    token_id        TEXT PRIMARY KEY REFERENCES tokens (id) ON DELETE CASCADE,
    client          TEXT NOT NULL, -- the key inside the client's id
    scope           TEXT NOT NULL,
    redirect_uri    TEXT NOT NULL,
    challenge       TEXT NOT NULL,
    code_hash       TEXT NOT NULL,
    code_expires_at BIGINT NOT NULL,
    family_hash     TEXT NOT NULL, -- of what all its refresh tokens begin with; '' until the code is used
    pairs           TEXT NOT NULL -- JSON: the hashes of the access and refresh tokens that still count
);
