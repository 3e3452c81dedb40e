-- +goose Up
-- The shells that a shell link has opened. A row outlasts its link, until the shell is hung up.
CREATE TABLE link_shells (
    link       TEXT NOT NULL, -- the id in url_grants
    machine    TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    session    TEXT NOT NULL,
    started_at BIGINT NOT NULL, -- in nanoseconds, by the guest's clock
    PRIMARY KEY (machine, link, session, started_at)
);
