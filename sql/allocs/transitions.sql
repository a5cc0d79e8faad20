-- Desired transitions: asking for an allocation to be stopped or moved.

CREATE FUNCTION state.transition_members(document jsonb, transition jsonb, index bigint)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'DesiredTransition',
    state.transition(document->'DesiredTransition') || jsonb_strip_nulls(transition),
    'AllocModifyIndex', index);
COMMENT ON FUNCTION state.transition_members IS 'What a transition changes in an allocation.';

-- Everything that does not need the counter is done before taking it, since other writers wait from
-- then on. That only adds rows, which nobody can be waiting for.
CREATE FUNCTION state.stop_allocs(stops jsonb, with_own_indexes boolean)
RETURNS TABLE (namespace text, index bigint, eval_id uuid) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    as_expected boolean;
    ids uuid[];
    namespaces text[];
    job_ids text[];
    transitions jsonb[];
    evals jsonb[];
    zeroth bigint;
    skipped bigint;
    moment bigint;
    stopped integer;
BEGIN
    SELECT every((a.namespace = "Namespace") IS TRUE),
           array_agg("AllocID"), array_agg(a.namespace), array_agg(a.job_id),
           array_agg(jsonb_build_object('Migrate', true, 'NoShutdownDelay', "NoShutdownDelay",
                                        'Reschedule', "Reschedule")),
           array_agg(jsonb_strip_nulls(jsonb_build_object(
               'ID', gen_random_uuid(), 'Namespace', a.namespace, 'JobID', a.job_id,
               'Type', nullif(a.job_type, ''), 'Priority', j.priority,
               'JobModifyIndex', j.modify_index, 'TriggeredBy', 'alloc-stop')))
      INTO as_expected, ids, namespaces, job_ids, transitions, evals
      FROM jsonb_to_recordset(stops)
           AS ("AllocID" uuid, "Namespace" text, "NoShutdownDelay" boolean, "Reschedule" boolean)
      LEFT JOIN LATERAL (SELECT namespace, job_id, job_type, job_copy FROM state.allocs
                          WHERE id = "AllocID" OFFSET 0) AS a ON true
      LEFT JOIN LATERAL (SELECT priority, modify_index FROM state.job_copies
                          WHERE id = a.job_copy OFFSET 0) AS j ON true;
    IF NOT as_expected THEN
        RETURN QUERY SELECT unnest(namespaces), NULL::bigint, NULL::uuid;
        RETURN;
    END IF;
    PERFORM state.audit(stops, true, 'ok');

    zeroth := CASE WHEN with_own_indexes THEN state.take_indexes(cardinality(ids))
                   ELSE state.confirm_index() END - 1;
    skipped := (state.counter_row()).skipped;
    moment := state.now_ns();
    UPDATE state.allocs AS a
       SET (modify_index, document, fidelity) = (
               SELECT zeroth + place, a.document || (
                          state.transition_members(a.document, transitions[place], zeroth + place)
                          || jsonb_build_object('ModifyIndex', zeroth + place, 'ModifyTime', moment)),
                      CASE WHEN state.is_own(a) THEN a.fidelity
                           ELSE a.fidelity || state.stop_ranks(zeroth + place, skipped) END
                 FROM (SELECT array_position(ids, a.id) OFFSET 0) AS found (place))
     WHERE a.id = ANY (ids) AND a.namespace = namespaces[array_position(ids, a.id)];
    GET DIAGNOSTICS stopped = ROW_COUNT;
    IF stopped < cardinality(ids) THEN
        PERFORM state.fail(404, 'allocation not found');
    END IF;

    -- If the job is Nomad's, or was purged, the scheduler would have nothing to do.
    RETURN QUERY
    INSERT INTO state.evals (modify_index, document)
    SELECT zeroth + place, evals[place] || jsonb_build_object(
               'CreateIndex', zeroth + place, 'ModifyIndex', zeroth + place,
               'CreateTime', moment, 'ModifyTime', moment,
               'Status', CASE WHEN state.is_archive(namespaces[place]) OR EXISTS (
                                       SELECT FROM state.jobs AS j
                                        WHERE j.namespace = namespaces[place]
                                          AND j.id = job_ids[place] OFFSET 0)
                              THEN 'pending' ELSE 'complete' END)
      FROM generate_series(1, cardinality(ids)) AS place
    RETURNING namespace COLLATE "default", modify_index, id;
END $$;
COMMENT ON FUNCTION state.stop_allocs IS
    'Asks for allocations to stop, and gives each one''s index and evaluation, in order. `stops` is '
    'an array of audit entries with Namespace, NoShutdownDelay and Reschedule, each for a different '
    'allocation. Unless each is in the Namespace of its entry, it changes nothing and gives only '
    'their namespaces. Without `with_own_indexes` there must be just one stop, which takes the '
    'transaction''s index.';

CREATE FUNCTION api.allocs_stop(stops jsonb)
RETURNS TABLE (namespace text, index bigint, eval_id uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT * FROM state.stop_allocs(stops, with_own_indexes => true);
END $$;

CREATE OR REPLACE FUNCTION allocd.stop_allocation(id uuid, no_shutdown_delay boolean DEFAULT false,
                                                  reschedule boolean DEFAULT false)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    made uuid;
BEGIN
    IF state.is_mirror() THEN
        PERFORM state.fail(409, 'this database mirrors Nomad, and only Nomad can stop an allocation: '
                                'use `nomad alloc stop`');
    END IF;
    SELECT eval_id INTO made FROM state.stop_allocs(jsonb_build_array(jsonb_build_object(
        'Action', 'stop', 'AllocID', id, 'Source', 'sql:' || session_user,
        'Namespace', (SELECT namespace FROM state.allocs AS a WHERE a.id = stop_allocation.id),
        'NoShutdownDelay', no_shutdown_delay, 'Reschedule', reschedule)), false);
    IF made IS NULL THEN
        PERFORM state.fail(404, 'allocation not found');
    END IF;
    RETURN made;
END $$;
COMMENT ON FUNCTION allocd.stop_allocation IS
    'Does what PUT /v1/allocation/:id/stop does, and returns the evaluation''s id.';

CREATE FUNCTION api.transitions_check(transitions jsonb, evals jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM state.fail(404, 'allocation not found: ' || wanted)
       FROM jsonb_object_keys(transitions) AS wanted
      WHERE NOT EXISTS (SELECT FROM state.allocs AS a WHERE a.id = wanted::uuid OFFSET 0);
    PERFORM state.fail(400, format('evaluation %s is in nonexistent namespace %s',
                                   e.key, e.value->'Namespace'))
       FROM jsonb_each(evals) AS e
      WHERE NOT EXISTS (SELECT FROM state.namespaces AS n WHERE n.name = e.value->>'Namespace');
    BEGIN
        PERFORM max(state.parse_time(e.value->>'WaitUntil')) FROM jsonb_each(evals) AS e;
    EXCEPTION WHEN data_exception THEN
        PERFORM state.fail(400, 'an evaluation''s WaitUntil is out of range');
    END;
END $$;
COMMENT ON FUNCTION api.transitions_check IS
    'Fails if api.transitions_step could not store all of these. Both are objects, by id.';

CREATE FUNCTION api.transitions_step(transitions jsonb, evals jsonb, entry jsonb, is_first boolean,
                                     OUT index bigint)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT jsonb_object_keys(transitions));
BEGIN
    index := state.begin_step();
    IF is_first THEN
        PERFORM api.transitions_check(transitions, evals);
    END IF;

    IF ids <> '{}' THEN
        UPDATE state.allocs AS a
           SET document = a.document
                          || state.transition_members(a.document, transitions->(a.id::text), index)
         WHERE a.id = ANY (ids);
        PERFORM state.audit(jsonb_agg(entry || jsonb_build_object('AllocID', t.key)), true, 'ok')
           FROM jsonb_each(transitions) AS t WHERE t.value->'Migrate' = 'true';
    END IF;
    IF evals <> '{}' THEN
        INSERT INTO state.evals (document)
        SELECT e.value FROM jsonb_each(evals) AS e
         WHERE EXISTS (SELECT FROM state.namespaces AS n WHERE n.name = e.value->>'Namespace')
            ON CONFLICT (id) DO UPDATE SET document = excluded.document;
    END IF;
END $$;
COMMENT ON FUNCTION api.transitions_step IS
    'Merges a transition into each allocation, and stores the evaluations. The first step of a '
    'request may still refuse it. A later one passes over what was deleted since the check.';
