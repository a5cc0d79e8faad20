-- What became of each allocation, apart from the live tables so that it never slows them; and the
-- place of a mirror.

CREATE TYPE allocd.client_status AS ENUM
    ('pending', 'running', 'complete', 'failed', 'lost', 'unknown', 'other');
CREATE TYPE allocd.desired_status AS ENUM ('run', 'stop', 'evict', 'other');
CREATE TYPE allocd.task_state AS ENUM ('pending', 'running', 'dead', 'other');

-- Narrow, for people's queries. Rows are written under the counter, so ids follow commit order.
CREATE TABLE state.alloc_history (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alloc_id       uuid NOT NULL,
    index          bigint NOT NULL, -- our own
    modify_index   bigint NOT NULL,
    recorded_at    timestamptz NOT NULL,
    changed_at     timestamptz NOT NULL,
    event_type     text NOT NULL,
    gone           boolean NOT NULL,
    namespace      text COLLATE "C" NOT NULL,
    job_id         text COLLATE "C" NOT NULL,
    job_version    bigint NOT NULL,
    task_group     text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    node_id        uuid,
    client_status  allocd.client_status,
    desired_status allocd.desired_status,
    cpu            numeric NOT NULL,
    memory_mb      numeric NOT NULL,
    created_at     timestamptz,
    ended_at       timestamptz NOT NULL DEFAULT 'infinity' -- the next row's changed_at
);
CREATE INDEX history_by_alloc ON state.alloc_history (alloc_id, id);
CREATE INDEX history_by_index ON state.alloc_history (index);
CREATE INDEX history_by_time ON state.alloc_history (changed_at);
CREATE INDEX history_by_end ON state.alloc_history (ended_at) WHERE NOT gone;
CREATE INDEX history_by_node ON state.alloc_history (node_id);

-- The allocation, less its job, as it was in that row.
CREATE TABLE state.alloc_snapshots (
    history_id bigint PRIMARY KEY,
    document   jsonb COMPRESSION lz4 NOT NULL
) WITH (toast_tuple_target = 4000);

-- The newest row that pruning has passed.
CREATE TABLE state.history_horizon (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id       bigint NOT NULL,
    index    bigint NOT NULL
);
INSERT INTO state.history_horizon (id, index) VALUES (0, 0);

CREATE TABLE state.task_events (
    alloc_id    uuid NOT NULL,
    task        text COLLATE "C" NOT NULL,
    time        bigint NOT NULL,
    type        text COLLATE "C" NOT NULL,
    at          timestamptz,
    recorded_at timestamptz NOT NULL DEFAULT now(),
    namespace   text COLLATE "C" NOT NULL,
    job_id      text COLLATE "C" NOT NULL,
    message     text,
    exit_code   bigint,
    signal      bigint,
    fails_task  boolean NOT NULL,
    details     jsonb,
    PRIMARY KEY (alloc_id, task, time, type)
);
CREATE INDEX task_events_by_time ON state.task_events (at);
CREATE INDEX task_events_by_age ON state.task_events (recorded_at);

-- An allocation's last row, once it has left state.allocs. The columns keep the same order.
CREATE TABLE state.collected_allocs (
    LIKE state.allocs INCLUDING COMPRESSION INCLUDING STORAGE,
    collected_at timestamptz NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY (job_copy) REFERENCES state.job_copies
) WITH (toast_tuple_target = 4000);
CREATE INDEX collected_in_order ON state.collected_allocs (create_index, id);
CREATE INDEX collected_by_namespace ON state.collected_allocs (namespace, create_index, id);
CREATE INDEX collected_by_job ON state.collected_allocs (job_id, create_index, id);
CREATE INDEX collected_by_node ON state.collected_allocs (node_id);
CREATE INDEX collected_by_job_copy ON state.collected_allocs (job_copy);
CREATE INDEX collected_by_age ON state.collected_allocs (collected_at);

-- Has a row if this database mirrors a Nomad cluster.
CREATE TABLE state.mirror (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    address    text NOT NULL,
    cursor     bigint NOT NULL DEFAULT 0, -- Nomad's index of the last event that is stored
    contact_at timestamptz NOT NULL       -- when it was last known to be up to date
);

-- What was there before gets its first row.
INSERT INTO state.alloc_history (alloc_id, index, modify_index, recorded_at, changed_at, event_type,
                                 gone, namespace, job_id, job_version, task_group, name, node_id,
                                 client_status, desired_status, cpu, memory_mb, created_at)
SELECT id, written_index, modify_index, now(), to_timestamp(modify_time / 1e9), 'PlanResult', false,
       namespace, job_id, job_version, task_group, name, nullif(node_id, '')::uuid,
       (SELECT s FROM unnest(enum_range(NULL::allocd.client_status)) AS s WHERE s::text = client_status),
       (SELECT s FROM unnest(enum_range(NULL::allocd.desired_status)) AS s WHERE s::text = desired_status),
       reserved.cpu, reserved.memory_mb, to_timestamp(nullif(create_time, 0) / 1e9)
  FROM state.allocs,
       LATERAL (SELECT coalesce(sum((value#>>'{Cpu,CpuShares}')::numeric), 0) AS cpu,
                       coalesce(sum((value#>>'{Memory,MemoryMB}')::numeric), 0) AS memory_mb
                  FROM jsonb_each(nullif(document#>'{AllocatedResources,Tasks}', 'null'))) AS reserved
 ORDER BY written_index;
INSERT INTO state.alloc_snapshots
SELECT h.id, a.document FROM state.alloc_history AS h JOIN state.allocs AS a ON a.id = h.alloc_id;
INSERT INTO state.task_events (alloc_id, task, time, type, at, namespace, job_id, message, exit_code,
                               signal, fails_task, details)
SELECT id, left(task.key, 256), coalesce(e."Time", 0), left(coalesce(e."Type", ''), 256),
       to_timestamp(nullif(e."Time", 0) / 1e9), namespace, job_id, e."DisplayMessage",
       CASE WHEN e."Type" = 'Terminated' THEN e."ExitCode" END, nullif(e."Signal", 0),
       coalesce(e."FailsTask", false), nullif(e."Details", '{}')
  FROM state.allocs, jsonb_each(nullif(document->'TaskStates', 'null')) AS task,
       jsonb_to_recordset(jsonb_path_query_array(task.value, '$.Events[*] ? (@ != null)'))
       AS e ("Time" bigint, "Type" text, "DisplayMessage" text, "ExitCode" bigint, "Signal" bigint,
             "FailsTask" boolean, "Details" jsonb)
    ON CONFLICT DO NOTHING;
