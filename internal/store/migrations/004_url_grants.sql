-- +goose Up
-- What opens a private URL, other than a token: a browser's session, the pass
-- that a session gets for one URL, or a share link.
CREATE TABLE url_grants (
    hash       TEXT PRIMARY KEY,
    id         TEXT NOT NULL,
    kind       TEXT NOT NULL,
    org        TEXT NOT NULL REFERENCES organizations (name),
    token      TEXT REFERENCES tokens (hash) ON DELETE CASCADE, -- of a session
    session    TEXT REFERENCES url_grants (hash) ON DELETE CASCADE, -- of a pass
    machine    TEXT REFERENCES machines (id) ON DELETE CASCADE, -- of a pass or a share
    port       BIGINT NOT NULL, -- 0 for the machine's main URL
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX url_grants_by_session ON url_grants (session);
CREATE INDEX url_grants_by_machine ON url_grants (machine);
