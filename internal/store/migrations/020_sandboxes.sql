-- A sandbox is a machine with a deadline.

-- +goose Up
-- A JSON object, or '' for any other machine.
ALTER TABLE machines ADD COLUMN sandbox TEXT NOT NULL DEFAULT '';
-- When its timeout passes or, while it is held, when it was paused.
ALTER TABLE machines ADD COLUMN deadline BIGINT NOT NULL DEFAULT 0;
-- It has been paused, and use does not wake it.
ALTER TABLE machines ADD COLUMN held BOOLEAN NOT NULL DEFAULT FALSE;

-- A sandbox's logs are its events.
CREATE INDEX journal_events_by_machine ON journal_events (machine_id, id);
