-- +goose Up
CREATE TABLE connectors (
    id         TEXT PRIMARY KEY,
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    settings   TEXT NOT NULL, -- JSON, with no secret in it
    sealed     TEXT NOT NULL, -- the secrets, sealed for this id
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (org, name)
);

-- The newest whose key opens signs the certificates that guests see.
CREATE TABLE connector_authorities (
    id          TEXT PRIMARY KEY,
    certificate TEXT NOT NULL, -- PEM
    sealed_key  TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);
