-- What it takes to notice a restore, to let workers agree on settings, and to publish every table.

-- Where the counter was last used: see state.counter_has_moved. A database with earlier writes may
-- have just been restored, so only a new one starts out as settled.
ALTER TABLE state.counter ADD server_started_at timestamptz, ADD file_path text;
UPDATE state.counter
   SET server_started_at = pg_postmaster_start_time(), file_path = pg_relation_filepath('state.counter')
 WHERE last_index = 1;

-- How far the counter is ahead of where it would be, had it never skipped.
ALTER TABLE state.counter ADD skipped bigint NOT NULL DEFAULT 0;

-- The indexes that the counter has skipped. Both ends are outside the gap.
CREATE TABLE state.index_gaps (
    last_before bigint NOT NULL,
    first_after bigint PRIMARY KEY,
    made_at     timestamptz NOT NULL DEFAULT now(),
    was_used    boolean NOT NULL DEFAULT false -- a worker has seen a write with an index in it
);

-- Each value that some worker has, or lately had, for a setting that all must share.
CREATE TABLE state.setting_claims (
    name       text COLLATE "C" NOT NULL,
    value      bigint NOT NULL,
    renewed_at timestamptz NOT NULL,
    PRIMARY KEY (name, value)
);

-- Earlier workers made no claims. A century stands in for theirs, and lapses like any other.
INSERT INTO state.setting_claims
SELECT unnest(ARRAY['history-retention', 'collect-after']), 876000 * 3600e9, now()
  FROM state.counter WHERE last_index > 1;

-- A published table needs a key before rows can be deleted from it. A write may log several rows.
ALTER TABLE state.changes ADD id bigint GENERATED ALWAYS AS IDENTITY, ADD PRIMARY KEY (index, id);
DROP INDEX state.changes_by_index;
