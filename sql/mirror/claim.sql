-- Making a database a mirror, and ending that.

CREATE FUNCTION api.mirror_lock(OUT active boolean) LANGUAGE plpgsql AS $$
BEGIN
    active := pg_try_advisory_lock('state.mirror'::regclass::integer, 0);
END $$;
COMMENT ON FUNCTION api.mirror_lock IS
    'Of several mirror processes one is `active`, for as long as its connection lasts.';

CREATE FUNCTION api.mirror_check_room() RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    own text := concat_ws(', ', (SELECT 'nodes' FROM state.nodes LIMIT 1),
                          (SELECT 'jobs' FROM state.jobs LIMIT 1),
                          (SELECT 'variables' FROM state.variables LIMIT 1));
BEGIN
    IF own <> '' AND NOT state.is_mirror() THEN
        PERFORM state.fail(409, format('this database has %s of its own; a mirror needs another', own));
    END IF;
END $$;

CREATE FUNCTION api.mirror_claim(upstream text, its_region text DEFAULT NULL,
                                 with_acls boolean DEFAULT true, its_marks text[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.mirror, state.mirror_tables
                WHERE (address, region, has_acls) IS NOT DISTINCT FROM (upstream, its_region, with_acls))
    THEN
        UPDATE state.mirror SET marks = its_marks WHERE marks <> its_marks AND its_marks <> '{}';
        RETURN;
    END IF;

    PERFORM state.log_topic('mirror'), state.log_topic('*');
    PERFORM api.mirror_check_room();
    INSERT INTO state.mirror (address, region, has_acls, marks, contact_at)
    VALUES (upstream, its_region, with_acls, its_marks, now())
        ON CONFLICT (only_row) DO UPDATE
       SET address = upstream, region = its_region, has_acls = with_acls, marks = its_marks;
    INSERT INTO state.mirror_tables (name, logged_to)
    SELECT unnest('{allocs, services, namespaces, jobs, nodes, evals, deployments, events}'::text[]),
           state.write_index()
        ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION api.mirror_claim IS 'Makes this database a mirror of `upstream`.';

CREATE FUNCTION api.mirror_identity(OUT marks json, OUT allocs json) LANGUAGE plpgsql STABLE AS $$
BEGIN
    marks := (SELECT to_json(m.marks) FROM state.mirror AS m);
    allocs := to_json(ARRAY(
        (SELECT id FROM state.allocs JOIN state.mirrored_allocs USING (id)
          WHERE client_status = 'running' LIMIT 8)
         UNION
        (SELECT id FROM state.allocs JOIN state.mirrored_allocs USING (id)
          ORDER BY modify_index DESC LIMIT 8)));
END $$;
COMMENT ON FUNCTION api.mirror_identity IS
    'What the mirrored cluster is known by: its marks, and some allocations that it is likely to have '
    'still.';

CREATE FUNCTION api.mirror_become_answerer() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.log_topic('mirror');
    UPDATE state.mirror SET answerer = pg_backend_pid();
END $$;
COMMENT ON FUNCTION api.mirror_become_answerer IS
    'Any role may NOTIFY, so workers believe only the answers that come from this connection.';

CREATE FUNCTION api.mirror_end(OUT address text) LANGUAGE plpgsql AS $$
BEGIN
    -- These go before the counter is taken, since they may be many. Nothing reads them meanwhile but
    -- a worker that is about to learn that this is no mirror.
    DELETE FROM state.mirrored_events;
    DELETE FROM state.mirrored_records;
    DELETE FROM state.mirrored_allocs;
    UPDATE state.mirrored_job_versions SET replaced_at = now() WHERE replaced_at IS NULL;
    UPDATE state.history_gaps SET ended_at = now() WHERE ended_at = 'infinity';

    PERFORM state.log_topic('mirror'), state.log_topic('*');
    DELETE FROM state.mirror AS m RETURNING m.address INTO address;
    UPDATE state.namespaces
       SET document = jsonb_build_object('Description', document#>'{Verbatim,Description}',
                                         'Meta', document#>'{Verbatim,Meta}',
                                         'Capabilities', document#>'{Verbatim,Capabilities}')
     WHERE document ? 'Verbatim';
END $$;
COMMENT ON FUNCTION api.mirror_end IS
    'Makes this an ordinary database again, in which the mirrored allocations are imports and their '
    'history stays. Gives the address that it mirrored, or NULL.';
