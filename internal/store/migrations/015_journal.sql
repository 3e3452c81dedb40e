-- The audit log, the events of organizations, and webhooks. Neither log refers to
-- a machine's, a token's or a user's row, since it outlives them.

-- +goose Up
-- The last id of each log. Ids are taken in the transaction that uses them, so
-- they have no holes and become visible in order.
CREATE TABLE journal_heads (
    org    TEXT PRIMARY KEY REFERENCES organizations (name) ON DELETE CASCADE,
    audit  BIGINT NOT NULL,
    events BIGINT NOT NULL
);

CREATE TABLE audit_entries (
    org           TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    id            BIGINT NOT NULL,
    created_at    BIGINT NOT NULL,
    user_id       TEXT NOT NULL,
    email         TEXT NOT NULL,
    token_id      TEXT NOT NULL,
    token_name    TEXT NOT NULL,
    actor_machine TEXT NOT NULL,
    by_operator   BOOLEAN NOT NULL,
    via           TEXT NOT NULL,
    source        TEXT NOT NULL,
    operation     TEXT NOT NULL,
    machine       TEXT NOT NULL,
    target        TEXT NOT NULL,
    outcome       TEXT NOT NULL,
    error_code    TEXT NOT NULL,
    request       TEXT NOT NULL,
    repeats       BIGINT NOT NULL,
    detail        TEXT NOT NULL, -- a JSON object, or ''
    PRIMARY KEY (org, id)
);

CREATE TABLE journal_events (
    org        TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    id         BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    type       TEXT NOT NULL,
    machine    TEXT NOT NULL,
    machine_id TEXT NOT NULL,
    labels     TEXT NOT NULL, -- a JSON array, or ''
    message    TEXT NOT NULL,
    detail     TEXT NOT NULL,
    PRIMARY KEY (org, id)
);

CREATE TABLE webhooks (
    id              TEXT PRIMARY KEY,
    org             TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    name            TEXT NOT NULL,
    origin          TEXT NOT NULL, -- the URL's scheme and host
    sealed_url      TEXT NOT NULL, -- its path is often a secret
    sealed_secret   TEXT NOT NULL,
    types           TEXT NOT NULL, -- patterns with commas between, or '' for all
    by_operator     BOOLEAN NOT NULL, -- may reach private addresses
    created_at      BIGINT NOT NULL,
    position        BIGINT NOT NULL, -- the last event that needs no more delivery
    delivered       BIGINT NOT NULL,
    abandoned       BIGINT NOT NULL,
    attempts        BIGINT NOT NULL, -- those that failed since the last success
    last_success_at BIGINT NOT NULL,
    last_failure_at BIGINT NOT NULL,
    last_error      TEXT NOT NULL,
    UNIQUE (org, name)
);
