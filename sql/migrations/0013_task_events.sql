-- Task events that share a time, or have none, each get a row. History may say that it does not
-- know a time or an amount. sql/ingest/repairs.sql then redoes what imported records had got wrong.

ALTER TABLE state.task_events
    DROP CONSTRAINT task_events_pkey,
    ADD id     bigint GENERATED ALWAYS AS IDENTITY,
    ADD about  timestamptz, -- `at`, or an estimate of it
    ADD digest bigint,      -- of the type and the message
    ADD copy   integer NOT NULL DEFAULT 1; -- numbers a task's events of one time and digest

-- Of the several ways to say "no time", 0 remains.
UPDATE state.task_events AS e
   SET copy = untimed.copy, time = 0, at = NULL
  FROM (SELECT id, row_number() OVER (PARTITION BY alloc_id, task, type ORDER BY id) AS copy
          FROM state.task_events WHERE time <= 0) AS untimed
 WHERE e.id = untimed.id;
UPDATE state.task_events
   SET digest = hashtextextended(concat(type, ' ', message), 0), about = coalesce(at, recorded_at);

ALTER TABLE state.task_events
    ALTER about SET NOT NULL,
    ALTER digest SET NOT NULL,
    ADD PRIMARY KEY (alloc_id, task, time, digest, copy);
CREATE INDEX task_events_in_order ON state.task_events (alloc_id, task, about, id);
CREATE INDEX task_events_by_estimate ON state.task_events (about);

ALTER TABLE state.alloc_history
    ALTER changed_at DROP NOT NULL,
    ALTER cpu DROP NOT NULL,
    ALTER memory_mb DROP NOT NULL;

-- The task states of staged records that the merge may pass over, kept for their events.
CREATE UNLOGGED TABLE state.staged_task_states (
    id       uuid NOT NULL,
    rank     numeric NOT NULL,
    document jsonb COMPRESSION lz4 NOT NULL
);
CREATE INDEX staged_task_states_by_id ON state.staged_task_states (id);

-- A migration lists here the allocations whose rows the present functions are to work out again.
CREATE TABLE state.allocs_to_repair (
    id uuid PRIMARY KEY
);
INSERT INTO state.allocs_to_repair
SELECT id FROM state.allocs WHERE imported
 UNION
SELECT id FROM state.collected_allocs WHERE imported;
