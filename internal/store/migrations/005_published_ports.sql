-- +goose Up
CREATE TABLE published_ports (
    machine      TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
    host_address TEXT NOT NULL,
    host_port    BIGINT NOT NULL,
    port         BIGINT NOT NULL, -- in the machine
    created_at   BIGINT NOT NULL,
    PRIMARY KEY (machine, host_port)
);
