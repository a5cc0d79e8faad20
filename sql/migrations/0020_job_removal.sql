-- What keeps the work on a job bounded: its status and summary as stored values, and the place that
-- each stop, purge and collection has reached.

-- Kept by the triggers in sql/jobs/states.sql.
CREATE TABLE state.job_states (
    -- From the job, so that its large document need not be read.
    namespace        text COLLATE "C" NOT NULL,
    job_id           text COLLATE "C" NOT NULL,
    parent_id        text COLLATE "C" NOT NULL,
    create_index     bigint NOT NULL,
    submit_time      bigint NOT NULL,
    stopped          boolean NOT NULL,
    is_batch         boolean NOT NULL,
    is_standing      boolean NOT NULL, -- a system or parameterized job: it runs until it is stopped

    -- From its allocations.
    counts           jsonb NOT NULL DEFAULT '{}', -- by '<client status>/<task group>'
    stored           bigint NOT NULL DEFAULT 0,
    unfinished       bigint NOT NULL DEFAULT 0,
    live             bigint NOT NULL DEFAULT 0,   -- unfinished, and not told to stop
    finish_time      bigint,                      -- the latest

    -- From its evaluations: the QueuedAllocations of an open one, and that one's id.
    queued           jsonb,
    queued_by        uuid,

    -- From its children.
    pending_children bigint NOT NULL DEFAULT 0,
    running_children bigint NOT NULL DEFAULT 0,
    dead_children    bigint NOT NULL DEFAULT 0,

    -- From the above.
    status           text NOT NULL,
    idle_since       bigint,          -- NULL unless collection may take the job
    job_index        bigint NOT NULL, -- the last write that changed the job or its status
    summary_index    bigint NOT NULL,
    PRIMARY KEY (namespace, job_id),
    FOREIGN KEY (namespace, job_id) REFERENCES state.jobs ON UPDATE CASCADE ON DELETE CASCADE
) WITH (fillfactor = 80);

-- How many of allocd's own allocations have not finished, in each namespace that has any.
CREATE TABLE state.busy_namespaces (
    name       text COLLATE "C" PRIMARY KEY,
    unfinished bigint NOT NULL
);

-- The stops and purges that have steps left; see sql/jobs/stops.sql.
CREATE TABLE state.job_stops (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace         text COLLATE "C" NOT NULL,
    job_id            text COLLATE "C" NOT NULL,
    stop_index        bigint NOT NULL, -- it concerns only the records that were made before
    is_purge          boolean NOT NULL,
    no_shutdown_delay boolean NOT NULL,
    eval_id           uuid,            -- the evaluation that the caller follows
    has_evals_left    boolean NOT NULL,
    has_allocs_left   boolean NOT NULL,
    passed_index      bigint NOT NULL, -- with passed_id, the last allocation that it has passed
    passed_id         uuid NOT NULL,
    passed_eval_index bigint NOT NULL, -- likewise for evaluations
    passed_eval_id    uuid NOT NULL,
    turn              bigint NOT NULL  -- the lowest goes next
);
CREATE INDEX job_stops_by_job ON state.job_stops (namespace, job_id);
CREATE INDEX job_stops_in_turn ON state.job_stops (turn);

-- Allocations that finished after their job was purged, in order, until they are deleted.
CREATE TABLE state.purged_allocs (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alloc_id uuid NOT NULL
);

-- How far each pass over a table has come; see sql/scheduler/gc.sql. A missing row counts as 0.
CREATE TABLE state.marks (
    name  text COLLATE "C" PRIMARY KEY,
    place bigint NOT NULL
);

DROP INDEX state.jobs_by_parent;
CREATE INDEX jobs_by_idempotency_token
    ON state.jobs (namespace, parent_id, (document->>'DispatchIdempotencyToken')) WHERE parent_id <> '';

INSERT INTO state.busy_namespaces
SELECT namespace, count(*) FROM state.allocs
 WHERE NOT imported AND client_status NOT IN ('complete', 'failed', 'lost') GROUP BY 1;

INSERT INTO state.job_states (namespace, job_id, parent_id, create_index, submit_time, stopped,
                              is_batch, is_standing, counts, stored, unfinished, live, finish_time,
                              queued, queued_by, status, job_index, summary_index)
SELECT j.namespace, j.id, j.parent_id, j.create_index, coalesce(j.document->'SubmitTime', '0')::bigint,
       j.stopped, j.type = 'batch', kind.is_standing, coalesce(a.counts, '{}'), coalesce(a.stored, 0),
       coalesce(a.unfinished, 0), coalesce(a.live, 0), a.finish_time, e.queued, e.queued_by,
       CASE WHEN kind.is_standing THEN CASE WHEN j.stopped THEN 'dead' ELSE 'running' END
            WHEN a.live > 0 THEN 'running' WHEN e.is_open THEN 'pending' ELSE 'dead' END,
       greatest(j.modify_index, a.index, e.index), greatest(j.modify_index, a.index, e.index)
  FROM state.jobs AS j
 CROSS JOIN LATERAL (SELECT j.type = 'system' OR coalesce(j.document->'ParameterizedJob' <> 'null'
                                                          AND j.parent_id = '', false)) AS kind (is_standing)
  LEFT JOIN (SELECT namespace, job_id, jsonb_object_agg(key, stored) AS counts, sum(stored) AS stored,
                    sum(unfinished) AS unfinished, sum(live) AS live, max(finish_time) AS finish_time,
                    max(index) AS index
               FROM (SELECT a.namespace, a.job_id, client_status || '/' || task_group AS key,
                            count(*) AS stored, count(*) FILTER (WHERE finish_time IS NULL) AS unfinished,
                            count(*) FILTER (WHERE finish_time IS NULL AND desired_status = 'run') AS live,
                            max(finish_time) AS finish_time, max(a.modify_index) AS index
                       FROM state.allocs AS a
                       JOIN state.jobs AS j ON (j.namespace, j.id) = (a.namespace, a.job_id)
                      WHERE NOT imported AND a.create_index >= j.create_index
                      GROUP BY 1, 2, 3) AS by_key
              GROUP BY 1, 2) AS a ON (a.namespace, a.job_id) = (j.namespace, j.id)
  LEFT JOIN (SELECT namespace, job_id, max(modify_index) AS index, bool_or(is_open) AS is_open,
                    (array_agg(queued) FILTER (WHERE queued IS NOT NULL))[1] AS queued,
                    (array_agg(id) FILTER (WHERE queued IS NOT NULL))[1] AS queued_by
               FROM state.evals,
                    LATERAL (SELECT status IN ('pending', 'blocked')) AS o (is_open),
                    LATERAL (SELECT CASE WHEN is_open THEN document->'QueuedAllocations' END) AS q (queued)
              GROUP BY 1, 2) AS e ON (e.namespace, e.job_id) = (j.namespace, j.id);

UPDATE state.job_states SET idle_since = greatest(submit_time, finish_time)
 WHERE status = 'dead' AND unfinished = 0 AND (stopped OR is_batch);
UPDATE state.job_states AS p
   SET pending_children = c.pending, running_children = c.running, dead_children = c.dead,
       job_index = greatest(p.job_index, c.index), summary_index = greatest(p.summary_index, c.index)
  FROM (SELECT c.namespace, c.parent_id, max(c.job_index) AS index,
               count(*) FILTER (WHERE c.status = 'pending') AS pending,
               count(*) FILTER (WHERE c.status = 'running') AS running,
               count(*) FILTER (WHERE c.status = 'dead') AS dead
          FROM state.job_states AS c
          JOIN state.job_states AS p ON (p.namespace, p.job_id) = (c.namespace, c.parent_id)
         WHERE c.create_index >= p.create_index GROUP BY 1, 2) AS c
 WHERE (p.namespace, p.job_id) = (c.namespace, c.parent_id);

CREATE INDEX job_states_idle ON state.job_states (idle_since) WHERE idle_since IS NOT NULL;
CREATE INDEX job_states_not_dead ON state.job_states (namespace) WHERE status <> 'dead';
