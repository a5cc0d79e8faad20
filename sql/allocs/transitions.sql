-- Desired transitions: asking for an allocation to be stopped or moved.

CREATE FUNCTION state.transition_members(document jsonb, transition jsonb, index bigint)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'DesiredTransition',
    state.transition(document->'DesiredTransition') || jsonb_strip_nulls(transition),
    'AllocModifyIndex', index);
COMMENT ON FUNCTION state.transition_members IS 'What a transition changes in an allocation.';

-- Everything that does not need the counter is done before taking it, since other writers wait from
-- then on.
CREATE FUNCTION state.stop_allocs(stops jsonb, with_own_indexes boolean)
RETURNS TABLE (index bigint, eval_id uuid) LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[];
    transitions jsonb[];
    evals jsonb[];
    zeroth bigint;
    moment bigint;
    stopped integer;
BEGIN
    SELECT array_agg("AllocID"),
           array_agg(jsonb_build_object('Migrate', true, 'NoShutdownDelay', "NoShutdownDelay",
                                        'Reschedule', "Reschedule")),
           array_agg((
               SELECT state.new_eval(
                          jsonb_build_object('Namespace', a.namespace, 'ID', a.job_id,
                                             'Type', a.job_type, 'Priority', j.job->'Priority',
                                             'ModifyIndex', j.job->'ModifyIndex'), 'alloc-stop', '{}')
                 FROM state.allocs AS a
                 LEFT JOIN LATERAL (SELECT document || '{}' FROM state.job_copies
                                     WHERE id = a.job_copy OFFSET 0) AS j (job) ON true
                WHERE a.id = "AllocID" AND a.namespace = coalesce("Namespace", a.namespace)))
      INTO ids, transitions, evals
      FROM jsonb_to_recordset(stops)
           AS ("AllocID" uuid, "Namespace" text, "NoShutdownDelay" boolean, "Reschedule" boolean);
    PERFORM state.audit(stops, true, 'ok');

    zeroth := CASE WHEN with_own_indexes THEN state.take_indexes(cardinality(ids))
                   ELSE state.confirm_index() END - 1;
    moment := state.now_ns();
    UPDATE state.allocs AS a
       SET (modify_index, document, fidelity) = (
               SELECT zeroth + place, a.document || (
                          state.transition_members(a.document, transitions[place], zeroth + place)
                          || jsonb_build_object('ModifyIndex', zeroth + place, 'ModifyTime', moment)),
                      CASE WHEN state.is_own(a) THEN a.fidelity
                           ELSE a.fidelity || state.stop_ranks(zeroth + place) END
                 FROM (SELECT array_position(ids, a.id)) AS found (place))
     WHERE a.id = ANY (ids) AND a.namespace = evals[array_position(ids, a.id)]->>'Namespace';
    GET DIAGNOSTICS stopped = ROW_COUNT;
    IF stopped < cardinality(ids) THEN
        PERFORM state.fail(404, 'allocation not found');
    END IF;

    RETURN QUERY
    INSERT INTO state.evals (modify_index, document)
    SELECT zeroth + place, eval || jsonb_build_object(
               'CreateIndex', zeroth + place, 'ModifyIndex', zeroth + place,
               'CreateTime', moment, 'ModifyTime', moment)
      FROM unnest(evals) WITH ORDINALITY AS asked (eval, place)
    RETURNING modify_index, id;
END $$;
COMMENT ON FUNCTION state.stop_allocs IS
    'Asks for allocations to stop, and gives each one''s index and evaluation. `stops` is an array '
    'of audit entries with NoShutdownDelay and Reschedule, each for a different allocation, which '
    'must still be in the entry''s Namespace if it has one. Without `with_own_indexes` there must '
    'be just one stop, which takes the transaction''s index.';

CREATE FUNCTION api.allocs_stop(stops jsonb) RETURNS TABLE (index bigint, eval_id uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT * FROM state.stop_allocs(stops, with_own_indexes => true) ORDER BY 1;
END $$;

CREATE OR REPLACE FUNCTION allocd.stop_allocation(id uuid, no_shutdown_delay boolean DEFAULT false,
                                                  reschedule boolean DEFAULT false)
RETURNS uuid LANGUAGE sql AS $$
    SELECT eval_id FROM state.stop_allocs(jsonb_build_array(jsonb_build_object(
        'Action', 'stop', 'AllocID', id, 'Source', 'sql:' || session_user,
        'NoShutdownDelay', no_shutdown_delay, 'Reschedule', reschedule)), false)
$$;
COMMENT ON FUNCTION allocd.stop_allocation IS
    'Does what PUT /v1/allocation/:id/stop does, and returns the evaluation''s id.';

CREATE FUNCTION api.allocs_transition(transitions jsonb, evals jsonb, entry jsonb, OUT index bigint)
LANGUAGE plpgsql AS $$
BEGIN
    index := state.write_index();

    PERFORM state.fail(404, 'allocation not found: ' || wanted)
       FROM jsonb_object_keys(transitions) AS wanted
      WHERE NOT EXISTS (SELECT FROM state.allocs AS a WHERE a.id = wanted::uuid);
    PERFORM state.fail(400, format('evaluation %s is in nonexistent namespace %s',
                                   e.key, e.value->'Namespace'))
       FROM jsonb_each(evals) AS e
      WHERE NOT EXISTS (SELECT FROM state.namespaces AS n WHERE n.name = e.value->>'Namespace');

    UPDATE state.allocs AS a
       SET document = a.document || state.transition_members(a.document, t.value, index)
      FROM jsonb_each(transitions) AS t
     WHERE a.id = t.key::uuid;
    PERFORM state.audit(jsonb_agg(entry || jsonb_build_object('AllocID', t.key)), true, 'ok')
       FROM jsonb_each(transitions) AS t WHERE t.value->'Migrate' = 'true';
    INSERT INTO state.evals (document) SELECT e.value FROM jsonb_each(evals) AS e
    ON CONFLICT (id) DO UPDATE SET document = excluded.document;
END $$;
COMMENT ON FUNCTION api.allocs_transition IS
    'Merges a transition into each allocation and stores the evaluations, or does nothing. '
    'Both arguments are objects, by id.';
