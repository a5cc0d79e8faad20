-- The scheduler's queue: which job is planned next, and by whom.
--
-- A worker claims all the due evaluations of one job with a lease, which takes no counter. Every
-- step of its plan checks the lease and renews it, so a worker that dies or freezes loses the job,
-- and can write nothing for it afterwards. Evaluations stay pending until their plan is applied.
--
-- Whoever locks a row of the queue without the counter locks only that row, and does not take the
-- counter afterwards.

CREATE FUNCTION state.enqueue_evals() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.eval_queue AS q (job_namespace, job_id, priority, due_at, is_asked,
                                       asked_node_index)
    SELECT namespace, job_id, coalesce(max((document->>'Priority')::bigint), 0),
           min(greatest(wait_until, now())), bool_or(wait_until IS NULL),
           min((document->>'NodeModifyIndex')::bigint) FILTER (WHERE wait_until IS NULL)
      FROM new_rows WHERE status = 'pending' GROUP BY 1, 2
        ON CONFLICT (job_namespace, job_id) DO UPDATE
       SET priority = CASE WHEN q.is_asked OR q.lease IS NOT NULL
                           THEN greatest(q.priority, excluded.priority) ELSE excluded.priority END,
           due_at = greatest(q.not_before, least(q.due_at, excluded.due_at)),
           is_asked = q.is_asked OR excluded.is_asked,
           asked_node_index = least(q.asked_node_index, excluded.asked_node_index)
     WHERE NOT q.is_asked OR excluded.priority > q.priority OR excluded.asked_node_index IS NOT NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER enqueue_on_insert AFTER INSERT ON state.evals
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.enqueue_evals();
CREATE TRIGGER enqueue_on_update AFTER UPDATE ON state.evals
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.enqueue_evals();

-- The indexes of the queue and of open evaluations hold mostly dead entries, and only a plain index
-- scan marks those that it passes. So the functions that search them allow no other scan.
CREATE FUNCTION state.next_in_queue(only_small boolean, OUT entry state.eval_queue)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
AS $$
BEGIN
    IF (SELECT min(due_at) FROM state.eval_queue) <= now() THEN
        SELECT * INTO entry FROM state.eval_queue AS q
         WHERE due_at <= now() AND NOT (only_small AND is_large)
         ORDER BY priority DESC, due_at LIMIT 1;
    END IF;
END $$;
COMMENT ON FUNCTION state.next_in_queue IS 'The job that is due first, by priority and then by age.';

CREATE FUNCTION state.lease_end(tries integer) RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN clock_timestamp() + interval '5 s' * 2 ^ tries;
COMMENT ON FUNCTION state.lease_end IS
    'A lease is longer with each try, in case the last worker was only slow.';

CREATE FUNCTION state.most_tries() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 3;

CREATE FUNCTION state.put_back(entry state.eval_queue, delay interval) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.eval_queue
       SET (lease, due_at, not_before, is_rolling, is_large, conflicts, tries, tried_index, cause)
           = (NULL, now() + delay, now() + delay, entry.is_rolling, entry.is_large, entry.conflicts,
              entry.tries, entry.tried_index, entry.cause)
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
END $$;
COMMENT ON FUNCTION state.put_back IS
    'Ends a lease whose evaluations are not answered, and stores the entry''s flags and counts.';

CREATE FUNCTION state.count_try(entry state.eval_queue, cause text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF entry.tries = 0 THEN
        entry.tried_index := entry.lease_index;
    ELSIF entry.tries >= state.most_tries() THEN -- even giving up has failed
        PERFORM state.put_back(entry, '10 s');
        RETURN;
    END IF;
    entry.tries := entry.tries + 1;
    entry.cause := left(cause, 500);
    entry.conflicts := 0;
    PERFORM state.put_back(entry, interval '1 s' * (entry.tries % state.most_tries()));
END $$;
COMMENT ON FUNCTION state.count_try IS
    'The next try is due a second later for each one so far. Giving up after the last is due at once.';

CREATE FUNCTION state.leased_entry(in_namespace text, job text, held uuid,
                                   OUT entry state.eval_queue)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    SELECT * INTO entry FROM state.eval_queue
     WHERE (job_namespace, job_id) = (in_namespace, job) AND lease = held FOR NO KEY UPDATE;
END $$;
COMMENT ON FUNCTION state.leased_entry IS 'Locks the job''s entry. NULL if it has another lease, or none.';

-- It waits for the counter first. If that is what held the worker up, its step is ahead in the line
-- and renews the lease.
CREATE FUNCTION state.end_expired_lease(expired state.eval_queue) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    entry state.eval_queue;
BEGIN
    PERFORM state.begin_step();
    entry := state.leased_entry(expired.job_namespace, expired.job_id, expired.lease);
    IF entry.lease IS NULL OR entry.due_at > now() THEN
        RETURN;
    ELSIF entry.server_started_at = pg_postmaster_start_time() THEN
        PERFORM state.count_try(entry, 'the worker that was planning it stopped answering');
    ELSE
        PERFORM state.put_back(entry, '0');
    END IF;
END $$;

CREATE FUNCTION state.set_aside(entry state.eval_queue) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A new evaluation must make it due again. It may be that of a job in a new namespace of this
    -- name, while the stop has moved to an archive.
    UPDATE state.eval_queue SET due_at = NULL, is_asked = false
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
    DELETE FROM state.room_wanted WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
END $$;
COMMENT ON FUNCTION state.set_aside IS
    'For a job that a stop or a purge is still at work on. It waits for state.take_up_again.';

CREATE FUNCTION state.take_up_again(in_namespace text, job text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- An entry stays behind when its namespace is archived.
    UPDATE state.eval_queue SET due_at = least(due_at, greatest(now(), not_before))
     WHERE job_namespace IN (in_namespace, split_part(in_namespace, '~', 1)) AND job_id = job;
    PERFORM state.log_topic('room'); -- wakes the schedulers
END $$;

CREATE TYPE api.claim AS (
    pause_ms     bigint,  -- without a lease: how long until a job is due; NULL if none will be
    lease        uuid,
    namespace    text,
    job_id       text,
    job_index    bigint,  -- NULL if the job is gone
    is_exhausted boolean, -- its tries are used up: call api.evals_give_up. The rest is then NULL
    is_rolling   boolean,
    conflicts    integer,
    index        bigint,  -- whatever is read after the claim is at least this new
    epoch        text,    -- see state.snapshot_epoch
    now          bigint,
    evals        uuid[],  -- the pending ones that are due, oldest first
    blocked_eval uuid,
    later_evals  uuid[],  -- the pending ones that are not due
    is_rerun     boolean, -- the job was submitted again
    node_index   bigint,  -- nodes that were written from this index on have come back
    silent_nodes text[]
);

CREATE FUNCTION api.evals_claim(only_small boolean) RETURNS api.claim LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    entry state.eval_queue := state.next_in_queue(only_small);
    claim api.claim;
BEGIN
    IF entry.job_id IS NULL THEN
        claim.pause_ms := (SELECT ceil(1000 * extract(epoch FROM min(due_at) - now()))
                             FROM state.eval_queue WHERE due_at > now());
        RETURN claim;
    END IF;
    claim.pause_ms := 0;
    IF entry.lease IS NOT NULL THEN
        PERFORM state.end_expired_lease(entry);
        RETURN claim;
    END IF;

    -- A writer that asks for an evaluation locks the row. So all that was asked for before the lock
    -- is visible after it, and whoever asks later makes an evaluation of their own.
    SELECT * INTO entry FROM state.eval_queue
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id)
       AND lease IS NULL AND due_at <= now() FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN claim;
    END IF;

    -- A claim that a crash loses is only made again.
    SET LOCAL synchronous_commit = off;
    IF state.is_being_stopped(entry.job_namespace, entry.job_id) THEN
        PERFORM state.set_aside(entry);
        RETURN claim;
    END IF;
    UPDATE state.eval_queue AS q
       SET lease = gen_random_uuid(), lease_index = state.last_index(),
           job_index = (SELECT modify_index FROM state.jobs
                         WHERE (namespace, id) = (q.job_namespace, q.job_id)),
           server_started_at = pg_postmaster_start_time(), is_asked = false, asked_node_index = NULL,
           (due_at, not_before) = (SELECT ends, ends FROM state.lease_end(q.tries) AS ends)
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id)
    RETURNING NULL, lease, job_namespace, job_id, job_index, tries >= state.most_tries(), is_rolling,
              conflicts, lease_index INTO claim;
    IF claim.is_exhausted THEN
        RETURN claim;
    END IF;

    SELECT array_agg(id ORDER BY create_index) FILTER (WHERE is_due),
           (array_agg(id) FILTER (WHERE status = 'blocked'))[1],
           array_agg(id) FILTER (WHERE status = 'pending' AND NOT is_due),
           bool_or(document->>'TriggeredBy' IN ('job-register', 'failed-follow-up')) FILTER (WHERE is_due),
           min((document->>'NodeModifyIndex')::bigint) FILTER (WHERE is_due)
      INTO claim.evals, claim.blocked_eval, claim.later_evals, claim.is_rerun, claim.node_index
      FROM (SELECT *, status = 'pending' AND coalesce(wait_until <= now(), true) AS is_due
              FROM state.evals
             WHERE (namespace, job_id) = (entry.job_namespace, entry.job_id)
               AND status IN ('pending', 'blocked')) AS open;
    claim.epoch := state.snapshot_epoch();
    claim.now := state.now_ns();
    claim.silent_nodes := state.silent_nodes();
    RETURN claim;
END $$;
COMMENT ON FUNCTION api.evals_claim IS
    'Leases the next job that is due. With `only_small` it passes over those known to be large.';

CREATE FUNCTION state.hold_lease(in_namespace text, job text, held uuid, OUT entry state.eval_queue)
LANGUAGE plpgsql AS $$
BEGIN
    entry := state.leased_entry(in_namespace, job, held);
    IF entry.server_started_at IS DISTINCT FROM pg_postmaster_start_time()
       OR entry.job_index IS DISTINCT FROM (SELECT modify_index FROM state.jobs
                                             WHERE (namespace, id) = (in_namespace, job)) THEN
        entry := NULL;
    END IF;
END $$;
COMMENT ON FUNCTION state.hold_lease IS
    'As state.leased_entry, but also NULL if the plan is out of date: the job has changed, or the '
    'database may have lost the earlier steps.';

CREATE FUNCTION state.renew_lease(entry state.eval_queue, has_progressed boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ends timestamptz := state.lease_end(entry.tries);
BEGIN
    UPDATE state.eval_queue
       SET due_at = ends, not_before = ends,
           tries = CASE WHEN has_progressed THEN 0 ELSE tries END
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
END $$;

CREATE FUNCTION state.leave_queue(entry state.eval_queue, again_at timestamptz) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    -- While evaluations stream in, a short rest lets one plan answer many.
    rest timestamptz := CASE WHEN entry.is_asked THEN clock_timestamp() + interval '25 ms' END;
    due timestamptz := coalesce(rest, least(again_at, (
        SELECT min(greatest(wait_until, now())) FROM state.evals
         WHERE (namespace, job_id) = (entry.job_namespace, entry.job_id) AND status = 'pending')));
BEGIN
    IF due IS NULL AND NOT entry.is_rolling
       AND NOT EXISTS (SELECT FROM state.room_wanted
                        WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id)) THEN
        DELETE FROM state.eval_queue WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
        RETURN;
    END IF;
    UPDATE state.eval_queue
       SET (lease, due_at, not_before, is_rolling, is_large, conflicts, misses, wakes_at, tries, failures)
           = (NULL, due, rest, entry.is_rolling, false, 0, entry.misses, entry.wakes_at, 0, entry.failures)
     WHERE (job_namespace, job_id) = (entry.job_namespace, entry.job_id);
END $$;
COMMENT ON FUNCTION state.leave_queue IS
    'Ends a lease whose evaluations are answered. The job is next due with its next evaluation, or '
    'at `again_at` if that is earlier.';

CREATE FUNCTION api.evals_release(in_namespace text, job text, lease uuid, reason text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    most_conflicts CONSTANT integer := 20;
    entry state.eval_queue;
BEGIN
    -- With the counter, so that each report of health either sees the flag or is seen by the next plan.
    IF reason = 'rolling' THEN
        PERFORM state.begin_step();
    END IF;
    entry := state.leased_entry(in_namespace, job, lease);
    IF entry.lease IS NULL THEN
        RETURN;
    END IF;

    entry.is_rolling := entry.is_rolling OR reason = 'rolling';
    entry.is_large := entry.is_large OR reason = 'large';
    entry.conflicts := CASE reason WHEN 'conflict' THEN entry.conflicts + 1 ELSE 0 END;
    IF entry.conflicts >= most_conflicts THEN
        PERFORM state.count_try(entry, 'what it planned for kept changing');
    ELSE
        PERFORM state.put_back(entry, CASE reason WHEN 'outage' THEN interval '250 ms'
                                                  ELSE interval '5 ms' * entry.conflicts END);
    END IF;
END $$;
COMMENT ON FUNCTION api.evals_release IS
    'Gives a job back to be planned again. The reason is `unfinished`, `conflict` (nothing of the '
    'plan could be applied), `rolling` (an update has begun), `large` or `outage`.';

CREATE FUNCTION api.evals_fail(in_namespace text, job text, lease uuid, cause text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    entry state.eval_queue;
BEGIN
    -- While no write at all gets through, this fails too, and so uses up no try.
    PERFORM state.begin_step();
    entry := state.leased_entry(in_namespace, job, lease);
    IF entry.lease IS NOT NULL THEN
        PERFORM state.count_try(entry, cause);
    END IF;
END $$;
COMMENT ON FUNCTION api.evals_fail IS 'Counts a try, and gives the job back for another after a delay.';

CREATE FUNCTION api.evals_give_up(in_namespace text, job text, lease uuid) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    entry state.eval_queue;
    failed uuid[];
BEGIN
    PERFORM state.begin_step();
    entry := state.leased_entry(in_namespace, job, lease);
    IF entry.lease IS NULL THEN
        RETURN;
    END IF;

    failed := ARRAY(SELECT id FROM state.evals
                     WHERE (namespace, job_id) = (in_namespace, job) AND status IN ('pending', 'blocked')
                       AND create_index <= entry.tried_index AND coalesce(wait_until <= now(), true)
                     ORDER BY create_index LIMIT state.step_rows());
    UPDATE state.evals
       SET document = document || jsonb_build_object(
               'Status', 'failed',
               'StatusDescription', format('failed %s times: %s', entry.tries, entry.cause))
     WHERE id = ANY (failed);
    IF cardinality(failed) = state.step_rows() THEN
        PERFORM state.put_back(entry, '0');
        RETURN;
    END IF;

    -- The fault may pass, so the job is looked at again: after 30 s, and less often from then on.
    PERFORM state.request_eval(document, 'failed-follow-up', jsonb_build_object(
                'PreviousEval', failed[1],
                'WaitUntil', date_trunc('second', now()) + interval '30 s' * 2 ^ least(entry.failures, 5)))
       FROM state.jobs
      WHERE (namespace, id) = (in_namespace, job)
        AND NOT EXISTS (SELECT FROM state.evals
                         WHERE (namespace, job_id) = (in_namespace, job) AND status = 'pending'
                           AND document->>'TriggeredBy' = 'failed-follow-up');
    entry.failures := entry.failures + 1;
    entry.is_rolling := entry.is_rolling AND entry.job_index IS NOT NULL;
    DELETE FROM state.room_wanted WHERE (job_namespace, job_id) = (in_namespace, job);
    PERFORM state.leave_queue(entry, NULL);
END $$;
COMMENT ON FUNCTION api.evals_give_up IS
    'A step of marking as failed the evaluations that have used up their tries. It ends the lease.';
