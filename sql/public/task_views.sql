-- The stable views of tasks. The rules at the head of views.sql hold here too.

-- What an event means depends on those before it. Within the view these queries would be planned,
-- and compiled, for each partition and each use of the column.
CREATE OR REPLACE FUNCTION state.was_requested(e state.task_events) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN coalesce(CASE
        WHEN e.type = 'Restart Signaled' THEN coalesce(e.message, '') NOT LIKE 'healthcheck:%'
        WHEN e.type = 'Restarting' THEN (
            SELECT b.type = 'Restart Signaled' AND b.message NOT LIKE 'healthcheck:%'
              FROM state.task_events AS b
             WHERE (b.alloc_id, b.task) = (e.alloc_id, e.task) AND (b.about, b.id) < (e.about, e.id)
               AND b.type IN ('Restart Signaled', 'Restarting')
             ORDER BY b.about DESC, b.id DESC LIMIT 1)
        WHEN e.type IN ('Setup Failure', 'Driver Failure', 'Task hook failed',
                      'Failed Artifact Download') THEN (
            SELECT b.type = 'Killing'
              FROM state.task_events AS b
             WHERE (b.alloc_id, b.task) = (e.alloc_id, e.task) AND (b.about, b.id) < (e.about, e.id)
             ORDER BY b.about DESC, b.id DESC LIMIT 1)
        WHEN e.type = 'Terminated' THEN (
            -- It was told to end since its last run.
            SELECT b.type NOT IN ('Terminated', 'Restarting')
              FROM state.task_events AS b
             WHERE (b.alloc_id, b.task) = (e.alloc_id, e.task) AND (b.about, b.id) < (e.about, e.id)
               AND b.type IN ('Terminated', 'Restarting', 'Killing', 'Restart Signaled',
                              'Leader Task Dead', 'Main Tasks Dead', 'Sibling Task Failed')
             ORDER BY b.about DESC, b.id DESC LIMIT 1) OR (
            -- The same, where the request had left the record's ten events.
            SELECT n.type = 'Killed'
              FROM state.task_events AS n
             WHERE (n.alloc_id, n.task) = (e.alloc_id, e.task) AND (n.about, n.id) > (e.about, e.id)
               AND NOT EXISTS (SELECT FROM state.task_events AS b
                                WHERE (b.alloc_id, b.task) = (e.alloc_id, e.task)
                                  AND (b.about, b.id) < (e.about, e.id))
             ORDER BY n.about, n.id LIMIT 1) OR (
            -- It died of the signal that was just sent through the API.
            SELECT b.type = 'Signaling' AND b.about > e.about - interval '1 minute'
                   AND array_position('{HUP, INT, QUIT, ILL, TRAP, ABRT, BUS, FPE, KILL, USR1, SEGV,
                                        USR2, PIPE, ALRM, TERM}',
                                      regexp_replace(upper(b.details->>'signal'), '^SIG', ''))
                       IN (e.signal, e.exit_code - 128)
              FROM state.task_events AS b
             WHERE (b.alloc_id, b.task) = (e.alloc_id, e.task) AND (b.about, b.id) < (e.about, e.id)
             ORDER BY b.about DESC, b.id DESC LIMIT 1)
        END, false);
END $$;

CREATE OR REPLACE VIEW allocd.task_events AS
SELECT alloc_id, task, at, type, message, exit_code, signal, fails_task, details,
       split_part(namespace, '~', 1) AS namespace, job_id,
       substring(namespace FROM '.*~.*') AS archive, id, about, requested,
       coalesce(CASE WHEN fails_task OR details->>'oom_killed' = 'true' THEN true
                     WHEN type = 'Restart Signaled' THEN NOT requested
                     WHEN type = 'Terminated' AND (exit_code <> 0 OR signal IS NOT NULL)
                          OR type IN ('Driver Failure', 'Setup Failure', 'Failed Validation',
                                      'Failed Artifact Download', 'Task hook failed',
                                      'Failed Restoring Task', 'Migration Failed',
                                      'Disk Resources Exceeded') THEN NOT requested END,
                false) AS failure
  FROM (SELECT e.*, type IN ('Restart Signaled', 'Restarting', 'Setup Failure', 'Driver Failure',
                             'Task hook failed', 'Failed Artifact Download', 'Terminated')
                    AND state.was_requested(e) AS requested
          FROM state.task_events AS e
         -- The planner would take a plain >= to hide two rows in three.
         WHERE nullif(recorded_at >= (SELECT recorded_at FROM state.history_horizon), false)
               IS NOT NULL) AS events;

COMMENT ON VIEW allocd.task_events IS 'Every event of every task, collected or not.';
COMMENT ON COLUMN allocd.task_events.exit_code IS 'Of a Terminated event.';
COMMENT ON COLUMN allocd.task_events.at IS 'NULL if the event has no time, or an impossible one.';
COMMENT ON COLUMN allocd.task_events.about IS
    'Equal to `at`, or else estimated from the events around it. With id, it orders a task''s events.';
COMMENT ON COLUMN allocd.task_events.requested IS
    'Of an exit, a restart or a broken-off start: a stop, restart or signal asked for it.';
COMMENT ON COLUMN allocd.task_events.failure IS
    'A bad exit or a failure to start that was not requested, or an event that fails the task.';

CREATE OR REPLACE VIEW allocd.task_states AS
SELECT a.id AS alloc_id, t.key AS task, split_part(namespace, '~', 1) AS namespace, a.job_id,
       (CASE WHEN t.value->>'State' IN ('pending', 'running', 'dead') THEN t.value->>'State'
             ELSE 'other' END)::allocd.task_state AS state,
       coalesce(t.value->'Failed' = 'true', false) AS failed,
       coalesce((t.value->>'Restarts')::numeric, 0) AS restarts,
       -- The records of old releases have these times only in their events.
       coalesce(state.parse_time(state.unless_never(t.value->>'StartedAt')),
                (SELECT max(at) FROM state.task_events
                  WHERE alloc_id = a.id AND task = t.key AND type = 'Started')) AS started_at,
       coalesce(state.parse_time(state.unless_never(t.value->>'FinishedAt')),
                (SELECT max(at) FROM state.task_events
                  WHERE alloc_id = a.id AND task = t.key AND t.value->>'State' = 'dead')) AS finished_at,
       a.collected, substring(namespace FROM '.*~.*') AS archive
  FROM (SELECT id, namespace, job_id, task_states, false AS collected FROM state.allocs
         UNION ALL
        SELECT id, namespace, job_id, task_states, true FROM state.collected_allocs) AS a,
       jsonb_each(nullif(a.task_states, 'null')::jsonb) AS t;

COMMENT ON VIEW allocd.task_states IS 'The last known state of each task, collected or not.';
