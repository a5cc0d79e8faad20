-- Roles and their privileges, loaded last. Workers may use the api schema and nothing else; its
-- functions run as their owner.

DO $$
DECLARE
    role text;
BEGIN
    FOREACH role IN ARRAY '{allocd_worker, allocd_reader}'::text[] LOOP
        BEGIN
            IF to_regrole(role) IS NULL THEN
                EXECUTE format('CREATE ROLE %I NOLOGIN', role);
            END IF;
        EXCEPTION
            -- Roles belong to the cluster, where another database may be migrating at this moment.
            WHEN duplicate_object OR unique_violation THEN NULL;
            WHEN insufficient_privilege THEN
                PERFORM state.fail(409, 'ask a superuser to run CREATE ROLE allocd_worker; '
                                        'CREATE ROLE allocd_reader; then try again');
        END;
    END LOOP;
END $$;

DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT oid::regprocedure AS name, pronamespace = 'api'::regnamespace AS for_workers
               FROM pg_proc
              WHERE pronamespace IN ('api'::regnamespace, 'allocd'::regnamespace)
                AND pg_get_userbyid(proowner) = current_user AND prokind = 'f'
                -- These two read nothing that their caller could not, and the planner must be able
                -- to inline them.
                AND proname NOT IN ('allocations_at', 'listing')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SECURITY DEFINER SET search_path = pg_catalog, pg_temp',
                       f.name);
        -- A write stops waiting for a lock before its worker times out, so that its 503 means
        -- "nothing was done".
        IF f.for_workers THEN
            EXECUTE format('ALTER FUNCTION %s SET lock_timeout = ''4s'' SET jit = off', f.name);
        END IF;
    END LOOP;
END $$;

REVOKE ALL ON ALL ROUTINES IN SCHEMA state, api, allocd FROM PUBLIC;
GRANT USAGE ON SCHEMA api TO allocd_worker;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA api TO allocd_worker;
GRANT SELECT ON api.counter TO allocd_worker;

-- A view's reader needs the right to run what the view calls.
GRANT EXECUTE ON FUNCTION state.to_timestamp, state.parse_time, state.client_status,
                          state.desired_status, state.has_finished, state.known_time,
                          state.unless_never, state.was_requested TO PUBLIC;

GRANT USAGE ON SCHEMA allocd TO allocd_reader;
GRANT SELECT ON allocd.allocations, allocd.allocation_history, allocd.task_states, allocd.task_events,
                allocd.services, allocd.nodes, allocd.audit, allocd.job_versions, allocd.history_gaps
   TO allocd_reader;
GRANT EXECUTE ON FUNCTION allocd.allocations_at TO allocd_reader;
