-- The scheduler plans without the counter: its queue of jobs, what blocked jobs wait for, and the
-- room on each node.

-- A job that has open evaluations, or a rolling update under way. The first column is not called
-- `namespace`, since the row is not archived: it follows the job's evaluations.
CREATE TABLE state.eval_queue (
    job_namespace     text COLLATE "C" NOT NULL,
    job_id            text COLLATE "C" NOT NULL,
    priority          bigint NOT NULL,
    due_at            timestamptz, -- NULL while it only waits for room or for health
    not_before        timestamptz, -- a new evaluation does not make it due earlier than this
    is_asked          boolean NOT NULL DEFAULT false, -- a due evaluation came after the last claim
    asked_node_index  bigint,                         -- the least NodeModifyIndex of those
    is_rolling        boolean NOT NULL DEFAULT false, -- its update waits for healthy allocations
    is_large          boolean NOT NULL DEFAULT false, -- its plan takes several steps

    -- The claim of a worker, which ends at `due_at`, and what was so when it was made.
    lease             uuid,
    lease_index       bigint,
    job_index         bigint, -- NULL if the job is gone
    server_started_at timestamptz,

    -- Each of these counts is of attempts in a row.
    conflicts         integer NOT NULL DEFAULT 0, -- plans of which nothing could be applied
    misses            integer NOT NULL DEFAULT 0, -- plans for a blocked job that found no room
    wakes_at          timestamptz,                -- the earliest time for the next of those
    tries             integer NOT NULL DEFAULT 0, -- plans that failed
    tried_index       bigint,                     -- evaluations up to this index had all those tries
    cause             text,                       -- of the last failure
    failures          integer NOT NULL DEFAULT 0, -- times that the tries ran out
    PRIMARY KEY (job_namespace, job_id)
);
CREATE INDEX eval_queue_in_order ON state.eval_queue (priority DESC, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX eval_queue_by_time ON state.eval_queue (due_at) WHERE due_at IS NOT NULL;

-- For each group of a blocked job, the least that a node must offer for a new plan to be worth it.
CREATE TABLE state.room_wanted (
    job_namespace text COLLATE "C" NOT NULL,
    job_id        text COLLATE "C" NOT NULL,
    priority      bigint NOT NULL,
    blocked_index bigint NOT NULL, -- when the job was first blocked
    seen_index    bigint NOT NULL, -- its last plan knew of all room up to this index
    cpu           bigint NOT NULL,
    memory_mb     bigint NOT NULL,
    ports         integer[] NOT NULL,
    node_ids      text[] COLLATE "C", -- the nodes that suit it; NULL if they are many
    place         bigint NOT NULL, -- among the job's rows
    PRIMARY KEY (job_namespace, job_id, place),
    FOREIGN KEY (job_namespace, job_id) REFERENCES state.eval_queue ON DELETE CASCADE
);
CREATE INDEX room_wanted_in_order ON state.room_wanted (priority DESC, blocked_index);

-- What each node has, and what its unfinished allocations take of that.
CREATE TABLE state.node_room (
    node_id        text COLLATE "C" PRIMARY KEY,
    is_ready       boolean NOT NULL,
    cpu            bigint NOT NULL,
    memory_mb      bigint NOT NULL,
    used_cpu       bigint NOT NULL,
    used_memory_mb bigint NOT NULL,
    used_ports     integer[] COMPRESSION lz4 NOT NULL, -- once for each allocation that holds it
    node_index     bigint NOT NULL, -- the last write to the node's own record
    freed_index    bigint NOT NULL, -- that, or the last end of an allocation
    changed_index  bigint NOT NULL  -- the last write to this row
);
CREATE INDEX node_room_by_change ON state.node_room (changed_index, node_id);

-- The last write that deleted a node or an unfinished allocation. Workers keep those between plans
-- and read only the rows that have changed, which would not tell them of a deletion.
CREATE TABLE state.last_removal (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    index    bigint NOT NULL
);
INSERT INTO state.last_removal (index) VALUES (0);

-- A round over the system jobs that are yet to be told of a ready node: one that is under way, and
-- one for all the nodes that came since it began.
CREATE TABLE state.system_rounds (
    has_begun       boolean PRIMARY KEY,
    node_id         uuid NOT NULL,
    node_index      bigint NOT NULL,
    after_namespace text COLLATE "C" NOT NULL,
    after_job       text COLLATE "C" NOT NULL
);

CREATE INDEX jobs_system ON state.jobs (namespace, id) WHERE type = 'system' AND NOT stopped;
CREATE INDEX evals_open_by_job ON state.evals (namespace, job_id, create_index, id)
    WHERE status IN ('pending', 'blocked');

WITH unfinished AS (
    SELECT node_id, cpu, memory_mb, ports FROM state.allocs
     WHERE NOT imported AND client_status NOT IN ('complete', 'failed', 'lost'))
INSERT INTO state.node_room
SELECT n.id, n.status = 'ready',
       coalesce((n.document#>>'{NodeResources,Cpu,CpuShares}')::bigint, 0)
       - coalesce((n.document#>>'{ReservedResources,Cpu,CpuShares}')::bigint, 0),
       coalesce((n.document#>>'{NodeResources,Memory,MemoryMB}')::bigint, 0)
       - coalesce((n.document#>>'{ReservedResources,Memory,MemoryMB}')::bigint, 0),
       coalesce(used.cpu, 0), coalesce(used.memory_mb, 0), coalesce(held.ports, '{}'),
       n.modify_index, n.modify_index, n.modify_index
  FROM state.nodes AS n
  LEFT JOIN (SELECT node_id, sum(cpu) AS cpu, sum(memory_mb) AS memory_mb FROM unfinished GROUP BY 1)
       AS used ON used.node_id = n.id::text
  LEFT JOIN (SELECT node_id, array_agg(port) AS ports FROM unfinished, unnest(ports) AS port GROUP BY 1)
       AS held ON held.node_id = n.id::text;

INSERT INTO state.eval_queue (job_namespace, job_id, priority, due_at)
SELECT namespace, job_id, coalesce(max((document->>'Priority')::bigint), 0),
       min(greatest(wait_until, now())) FILTER (WHERE status = 'pending')
  FROM state.evals WHERE status IN ('pending', 'blocked') GROUP BY 1, 2;

-- Any room will do for a job that is blocked now. Its next plan records what it really needs.
INSERT INTO state.room_wanted (job_namespace, job_id, place, priority, blocked_index, seen_index, cpu,
                               memory_mb, ports)
SELECT namespace, job_id, 1, coalesce(max((document->>'Priority')::bigint), 0), min(create_index),
       (SELECT last_index FROM state.counter), 0, 0, '{}'
  FROM state.evals WHERE status = 'blocked' GROUP BY 1, 2;

WITH versions AS MATERIALIZED (
    SELECT namespace, id, (document->>'Version')::bigint AS version FROM state.jobs WHERE NOT stopped)
INSERT INTO state.eval_queue (job_namespace, job_id, priority, is_rolling)
SELECT DISTINCT j.namespace, j.id, 0, true
  FROM versions AS j JOIN state.allocs AS a ON (a.namespace, a.job_id) = (j.namespace, j.id)
 WHERE NOT a.imported AND a.desired_status = 'run' AND a.job_version <> j.version
   AND a.client_status NOT IN ('complete', 'failed', 'lost')
    ON CONFLICT (job_namespace, job_id) DO UPDATE SET is_rolling = true;
