-- +goose Up
-- Who has had their turn to join an organization by their email domain. It outlasts
-- the membership, so that a member who was removed does not come back by signing in.
CREATE TABLE domain_joins (
    org     TEXT NOT NULL REFERENCES organizations (name) ON DELETE CASCADE,
    issuer  TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (org, issuer, subject)
);
