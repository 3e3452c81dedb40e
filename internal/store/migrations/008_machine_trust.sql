-- +goose Up
-- A JSON object, or '' to follow the organization's default.
ALTER TABLE machines ADD COLUMN egress TEXT NOT NULL DEFAULT '';
-- The private networks that it is on: a JSON array, or '' for none.
ALTER TABLE machines ADD COLUMN networks TEXT NOT NULL DEFAULT '';
-- The ids of the token that made it and of that token's user, or ''.
ALTER TABLE machines ADD COLUMN creator_token TEXT NOT NULL DEFAULT '';
ALTER TABLE machines ADD COLUMN creator_user TEXT NOT NULL DEFAULT '';
