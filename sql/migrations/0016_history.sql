-- History is partitioned by time. See sql/history/partitions.sql.

-- The bounds that the catalog has, in a form that a writer can check quickly.
CREATE TABLE state.partitions (
    name     text COLLATE "C" PRIMARY KEY, -- with its schema
    parent   regclass NOT NULL,
    during   tstzrange NOT NULL,
    swept_to timestamptz NOT NULL DEFAULT '-infinity' -- its rows before this time are deleted
);

ALTER TABLE state.history_horizon
    ADD recorded_at    timestamptz NOT NULL DEFAULT '-infinity', -- retention hides what is older
    ADD partition_span interval NOT NULL DEFAULT '168 hours';    -- of the next partition
