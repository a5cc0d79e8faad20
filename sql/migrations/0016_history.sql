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
    ADD collected_at   timestamptz NOT NULL DEFAULT '-infinity', -- where pruning those resumes
    ADD partition_span interval NOT NULL DEFAULT '168 hours';    -- of the next partition

-- An allocation's present state moves from history to its own row, and history keeps the states
-- that have ended. See sql/history/states.sql.

DROP INDEX state.history_by_alloc, state.history_by_index, state.history_by_time, state.history_by_end,
           state.history_by_node, state.history_by_namespace;
DROP STATISTICS state.history_namespaces;
ALTER TABLE state.alloc_history DROP CONSTRAINT alloc_history_pkey;
ALTER TABLE state.alloc_history RENAME TO old_history;

CREATE TYPE state.alloc_event AS ENUM
    ('PlanResult', 'AllocationUpdated', 'AllocationUpdateDesiredStatus', 'AllocationDeleted');

CREATE TABLE state.alloc_history (
    id             bigint NOT NULL,      -- taken under the counter, so ids follow commit order
    index          bigint NOT NULL,      -- our own
    modify_index   bigint NOT NULL,
    job_version    bigint NOT NULL,
    recorded_at    timestamptz NOT NULL, -- when it was stored,
    replaced_at    timestamptz NOT NULL, -- and when the next was
    changed_at     timestamptz,          -- when it began, by its record
    ended_at       timestamptz NOT NULL CONSTRAINT has_ended CHECK (ended_at < 'infinity'),
    created_at     timestamptz,
    alloc_id       uuid NOT NULL,
    node_id        uuid,
    event          state.alloc_event NOT NULL,
    client_status  allocd.client_status,
    desired_status allocd.desired_status,
    depth          smallint NOT NULL,    -- how many deltas come directly before it
    is_keyframe    boolean NOT NULL,
    namespace      text COLLATE "C" NOT NULL,
    job_id         text COLLATE "C" NOT NULL,
    task_group     text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    deployment_id  text COLLATE "C" NOT NULL,
    cpu            numeric,
    memory_mb      numeric,

    -- How it differs from the next state; of a keyframe, all of it. See sql/history/deltas.sql.
    document       jsonb COMPRESSION lz4 NOT NULL,
    lacks          text[],
    details        jsonb COMPRESSION lz4,
    task_states    text COMPRESSION lz4
) PARTITION BY RANGE (replaced_at);
ALTER TABLE state.alloc_history
    ALTER document SET STORAGE MAIN, ALTER details SET STORAGE MAIN, ALTER task_states SET STORAGE MAIN;
CREATE STATISTICS state.history_namespaces ON split_part(namespace, '~', 1) FROM state.alloc_history;

CREATE SEQUENCE state.state_ids OWNED BY state.alloc_history.id;
SELECT setval('state.state_ids', nextval(pg_get_serial_sequence('state.old_history', 'id')));

ALTER TABLE state.allocs
    ADD state_id bigint, ADD state_index bigint, ADD recorded_at timestamptz,
    ADD changed_at timestamptz, ADD created_at timestamptz, ADD state_event state.alloc_event,
    ADD state_depth smallint NOT NULL DEFAULT 0, ADD reserved_cpu numeric, ADD reserved_memory_mb numeric;
ALTER TABLE state.collected_allocs
    ADD state_id bigint, ADD state_index bigint, ADD changed_at timestamptz, ADD created_at timestamptz,
    ADD state_depth smallint NOT NULL DEFAULT 0, ADD reserved_cpu numeric, ADD reserved_memory_mb numeric;

-- Each allocation's last row of history goes to the allocation's own row.
CREATE TEMPORARY TABLE present AS
SELECT * FROM (SELECT DISTINCT ON (alloc_id) * FROM state.old_history ORDER BY alloc_id, id DESC) AS h
 WHERE (alloc_id, gone) IN (SELECT id, false FROM state.allocs
                             UNION ALL SELECT id, true FROM state.collected_allocs);
ANALYZE present;

ALTER TABLE state.allocs DISABLE TRIGGER USER;
UPDATE state.allocs AS a
   SET (state_id, state_index, recorded_at, changed_at, created_at, state_event, reserved_cpu,
        reserved_memory_mb)
       = (p.id, p.index, p.recorded_at, p.changed_at, p.created_at, p.event_type::state.alloc_event,
          p.cpu, p.memory_mb)
  FROM present AS p WHERE p.alloc_id = a.id;
UPDATE state.collected_allocs AS c
   SET (state_id, state_index, collected_at, changed_at, created_at, reserved_cpu, reserved_memory_mb)
       = (p.id, p.index, p.recorded_at, p.changed_at, p.created_at, p.cpu, p.memory_mb)
  FROM present AS p WHERE p.alloc_id = c.id;

-- Pruning may have taken the history of a collected allocation before its row. A negative id keeps
-- such a state out of the event stream.
UPDATE state.allocs
   SET (state_id, state_index, recorded_at, state_event)
       = (-nextval('state.state_ids'), written_index, now(), 'PlanResult')
 WHERE state_id IS NULL;
UPDATE state.collected_allocs
   SET (state_id, state_index, changed_at) = (-nextval('state.state_ids'), written_index, collected_at)
 WHERE state_id IS NULL;
ALTER TABLE state.allocs ENABLE TRIGGER USER;

ALTER TABLE state.allocs
    ALTER state_id SET NOT NULL, ALTER state_index SET NOT NULL, ALTER recorded_at SET NOT NULL,
    ALTER state_event SET NOT NULL;
ALTER TABLE state.collected_allocs ALTER state_id SET NOT NULL, ALTER state_index SET NOT NULL;

-- The other rows become keyframes, in one partition.
DO $$
BEGIN
    IF EXISTS (SELECT FROM state.old_history) THEN
        EXECUTE format('CREATE TABLE state.alloc_history_upgraded PARTITION OF state.alloc_history
                           FOR VALUES FROM (MINVALUE) TO (%L)',
                       (SELECT to_json(greatest(max(recorded_at), now()) + interval '1 microsecond')#>>'{}'
                          FROM state.old_history));
    END IF;
END $$;

-- A state without an end is one whose allocation was truncated or pruned away. It ends now.
INSERT INTO state.alloc_history (
    id, index, modify_index, job_version, recorded_at, replaced_at, changed_at, ended_at, created_at,
    alloc_id, node_id, event, client_status, desired_status, depth, is_keyframe, namespace, job_id,
    task_group, name, deployment_id, cpu, memory_mb, document, details)
SELECT id, index, modify_index, job_version, recorded_at,
       coalesce(next_recorded_at, CASE WHEN gone THEN recorded_at ELSE now() END), changed_at,
       coalesce(nullif(ended_at, 'infinity'), greatest(changed_at, now())), created_at,
       alloc_id, node_id, event_type::state.alloc_event, client_status, desired_status, 0, true,
       namespace, job_id, task_group, name, coalesce(s.document->>'DeploymentID', ''), cpu, memory_mb,
       coalesce(s.document, jsonb_build_object('ID', alloc_id)), '{}'
  FROM (SELECT *, lead(recorded_at) OVER (PARTITION BY alloc_id ORDER BY id) AS next_recorded_at
          FROM state.old_history) AS h
  LEFT JOIN state.alloc_snapshots AS s ON s.history_id = h.id
 WHERE NOT EXISTS (SELECT FROM present WHERE id = h.id)
 ORDER BY id;

ALTER TABLE state.alloc_history ADD PRIMARY KEY (id, replaced_at);
CREATE INDEX history_by_alloc ON state.alloc_history (alloc_id, id);
CREATE INDEX history_by_job ON state.alloc_history (job_id);
CREATE INDEX history_by_node ON state.alloc_history (node_id);
CREATE INDEX history_by_namespace ON state.alloc_history (namespace);
CREATE INDEX history_by_age ON state.alloc_history (replaced_at);
CREATE INDEX history_by_time ON state.alloc_history (changed_at);
-- The expression is that of allocd.allocations_at.
CREATE INDEX history_by_moment ON state.alloc_history
 USING gist (tstzrange(least(coalesce(changed_at, recorded_at), ended_at), ended_at));

CREATE INDEX allocs_by_state ON state.allocs (state_id);
CREATE INDEX allocs_by_state_time ON state.allocs (changed_at) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_node_uuid ON state.allocs ((nullif(node_id, '')::uuid))
  WITH (deduplicate_items = off);
CREATE INDEX collected_by_state ON state.collected_allocs (state_id);
CREATE INDEX collected_by_state_time ON state.collected_allocs (changed_at);
CREATE INDEX collected_by_node_uuid ON state.collected_allocs ((nullif(node_id, '')::uuid));

-- The view lets go of the old table in place, so that what administrators built on it stays. Its
-- real text is loaded with the functions.
CREATE OR REPLACE VIEW allocd.allocation_history AS
SELECT id, alloc_id, changed_at, namespace, job_id, job_version, task_group, name, node_id,
       client_status, desired_status, false AS gone, cpu AS cpu_mhz, memory_mb, created_at,
       modify_index, recorded_at, ended_at, namespace AS archive
  FROM state.alloc_history;
DROP TABLE present, state.old_history, state.alloc_snapshots;

-- An empty table is left alone, since plans made for one that is known to be empty are slow once it
-- fills.
DO $$
DECLARE
    part text;
    has_rows boolean;
BEGIN
    FOREACH part IN ARRAY '{allocs, collected_allocs, alloc_history}'::text[] LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM state.%I)', part) INTO has_rows;
        IF has_rows THEN
            EXECUTE format('ANALYZE state.%I', part);
        END IF;
    END LOOP;
END $$;
