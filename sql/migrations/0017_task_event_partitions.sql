-- Task events are partitioned by the time of recording, and have an index for each way in which
-- they are sought. The table as it was becomes the first partition, so no row is copied.

ALTER TABLE state.task_events RENAME TO task_events_unpartitioned;
ALTER TABLE state.task_events_unpartitioned
    DROP CONSTRAINT task_events_pkey,
    DROP digest,
    DROP copy,
    ALTER id DROP IDENTITY;
DROP INDEX state.task_events_by_time, state.task_events_by_age;
ALTER INDEX state.task_events_in_order RENAME TO task_events_unpartitioned_in_order;
ALTER INDEX state.task_events_by_estimate RENAME TO task_events_unpartitioned_by_estimate;
ALTER INDEX state.task_events_by_namespace RENAME TO task_events_unpartitioned_by_namespace;
ALTER STATISTICS state.task_event_namespaces RENAME TO task_events_unpartitioned_namespaces;

CREATE TABLE state.task_events (
    alloc_id    uuid NOT NULL,
    id          bigint GENERATED ALWAYS AS IDENTITY,
    time        bigint NOT NULL,      -- as the event gives it, or 0
    at          timestamptz,          -- the same, but never after recorded_at; NULL if unknown
    about       timestamptz NOT NULL, -- `at`, or an estimate of it
    recorded_at timestamptz NOT NULL,
    exit_code   bigint,
    signal      bigint,
    fails_task  boolean NOT NULL,
    task        text COLLATE "C" NOT NULL,
    type        text COLLATE "C" NOT NULL,
    namespace   text COLLATE "C" NOT NULL,
    job_id      text COLLATE "C" NOT NULL,
    message     text,
    details     jsonb,
    PRIMARY KEY (recorded_at, id)
) PARTITION BY RANGE (recorded_at);
CREATE INDEX task_events_in_order ON state.task_events (alloc_id, task, about, id);
CREATE INDEX task_events_by_job ON state.task_events (job_id);
CREATE INDEX task_events_by_namespace ON state.task_events (namespace);
CREATE INDEX task_events_by_estimate ON state.task_events (about);
CREATE INDEX task_events_by_time ON state.task_events USING brin (at)
    WITH (pages_per_range = 32, autosummarize = on);
-- The events whose `about` does not follow from their time.
CREATE INDEX task_events_ill_timed ON state.task_events (alloc_id, task, time)
    WHERE (at < recorded_at) IS NOT TRUE;
CREATE STATISTICS state.task_event_namespaces ON split_part(namespace, '~', 1) FROM state.task_events;

DO $$
DECLARE
    last_id bigint;
    last_recorded timestamptz;
BEGIN
    SELECT max(id), max(recorded_at) INTO last_id, last_recorded FROM state.task_events_unpartitioned;
    -- A view would keep the table from being dropped, until the functions are loaded.
    IF last_id IS NULL AND to_regclass('allocd.task_events') IS NULL THEN
        DROP TABLE state.task_events_unpartitioned;
    ELSE
        EXECUTE format('ALTER TABLE state.task_events ATTACH PARTITION state.task_events_unpartitioned
                        FOR VALUES FROM (MINVALUE) TO (%L)',
                       date_trunc('second', greatest(last_recorded, now())) + interval '1 second');
        PERFORM setval(pg_get_serial_sequence('state.task_events', 'id'), last_id);
    END IF;
END $$;
