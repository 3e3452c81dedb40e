-- +goose Up
-- The images that are tags of E2B templates. A row goes with its image, also when
-- another image takes the name.
CREATE TABLE template_tags (
    org           TEXT NOT NULL,
    image         TEXT NOT NULL,
    template      TEXT NOT NULL, -- the id, which follows from org and name
    name          TEXT NOT NULL,
    tag           TEXT NOT NULL,
    build         TEXT NOT NULL,
    sandbox       TEXT NOT NULL, -- the id of the one that it is a snapshot of, or ''
    start_command TEXT NOT NULL,
    ready_command TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    PRIMARY KEY (org, image),
    FOREIGN KEY (org, image) REFERENCES images (org, name) ON DELETE CASCADE
);
CREATE INDEX template_tags_by_template ON template_tags (org, template);

CREATE TABLE template_builds (
    id           TEXT PRIMARY KEY,
    org          TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    node         TEXT NOT NULL REFERENCES nodes (name),
    template     TEXT NOT NULL,
    name         TEXT NOT NULL,
    cpus         BIGINT NOT NULL, -- these two as requested, or 0
    memory_bytes BIGINT NOT NULL,
    status       TEXT NOT NULL,
    failed_step  TEXT NOT NULL,
    reason       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    finished_at  BIGINT NOT NULL,
    log          TEXT NOT NULL -- a JSON array, written when the build ends
);
CREATE INDEX template_builds_by_template ON template_builds (org, template);

-- The disks that steps of builds have left, for later builds to go on from.
CREATE TABLE cached_steps (
    disk    TEXT PRIMARY KEY,
    org     TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    node    TEXT NOT NULL REFERENCES nodes (name),
    digest  TEXT NOT NULL, -- of the base under the disk
    parent  TEXT NOT NULL, -- the disk of the step before, or a hash of the image
    step    TEXT NOT NULL, -- a hash of what was done
    note    TEXT NOT NULL,
    owner   TEXT NOT NULL, -- the name of the template that used it last
    used_at BIGINT NOT NULL
);
