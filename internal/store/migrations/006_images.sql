-- +goose Up
-- The images of organizations. The built-in ones are names in the blob store.
CREATE TABLE images (
    org          TEXT NOT NULL REFERENCES organizations (name),
    name         TEXT NOT NULL,
    node         TEXT NOT NULL REFERENCES nodes (name),
    digest       TEXT NOT NULL,
    config       TEXT NOT NULL, -- a JSON object
    source       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    -- The rest is '' or 0 except in a template, which has it from a machine.
    disk         TEXT NOT NULL,
    snapshot     TEXT NOT NULL,
    agent        TEXT NOT NULL,
    runtime      TEXT NOT NULL,
    base         TEXT NOT NULL, -- the name that digest had
    isolation    TEXT NOT NULL,
    cpus         BIGINT NOT NULL,
    memory_bytes BIGINT NOT NULL,
    disk_bytes   BIGINT NOT NULL,
    processes    BIGINT NOT NULL,
    environment  TEXT NOT NULL,
    privileges   TEXT NOT NULL,
    resources    TEXT NOT NULL,
    PRIMARY KEY (org, name)
);

-- The image's config when the machine was made: a JSON object, or '' for none.
ALTER TABLE machines ADD COLUMN image_config TEXT NOT NULL DEFAULT '';
