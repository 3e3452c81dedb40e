-- +goose Up
CREATE TABLE secrets (
    id         TEXT PRIMARY KEY,
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    version    BIGINT NOT NULL, -- only the latest is kept
    metadata   TEXT NOT NULL, -- JSON
    sealed     TEXT NOT NULL, -- the value, sealed for this id
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (org, name)
);
