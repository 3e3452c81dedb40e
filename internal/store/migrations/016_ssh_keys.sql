-- +goose Up
-- A key's name, user, limits and end are those of its token, whose secret nobody has.
CREATE TABLE ssh_keys (
    token_id      TEXT PRIMARY KEY REFERENCES tokens (id) ON DELETE CASCADE,
    public_key    TEXT NOT NULL, -- as in authorized_keys, without a comment
    fingerprint   TEXT NOT NULL,
    first_used_at BIGINT NOT NULL, -- 0 until it is used
    last_used_at  BIGINT NOT NULL
);
