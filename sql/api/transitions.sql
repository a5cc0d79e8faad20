-- Desired transitions: asking for an allocation to be stopped or moved.

CREATE FUNCTION state.with_transition(document jsonb, transition jsonb, index bigint)
RETURNS jsonb LANGUAGE sql STABLE
RETURN document || jsonb_build_object(
    'DesiredTransition',
    state.transition(document->'DesiredTransition') || jsonb_strip_nulls(transition),
    'AllocModifyIndex', index);

CREATE FUNCTION state.stop_alloc(alloc_id uuid, no_shutdown_delay boolean, reschedule boolean,
                                 entry jsonb, OUT eval_id uuid, OUT index bigint)
LANGUAGE plpgsql AS $$
DECLARE
    stopped record;
BEGIN
    index := state.write_index();

    UPDATE state.allocs AS a
       SET document = state.with_transition(
               a.document,
               jsonb_build_object('Migrate', true, 'NoShutdownDelay', no_shutdown_delay,
                                  'Reschedule', reschedule),
               index)
     WHERE a.id = alloc_id
    RETURNING a.namespace, a.job_id, a.job_type, a.job_copy INTO stopped;
    IF NOT FOUND THEN
        PERFORM state.fail(404, 'allocation not found');
    END IF;

    eval_id := state.request_eval(
        coalesce((SELECT j.document FROM state.job_copies AS j WHERE j.id = stopped.job_copy), '{}')
            || jsonb_build_object('Namespace', stopped.namespace, 'ID', stopped.job_id,
                                  'Type', stopped.job_type),
        'alloc-stop');
    PERFORM state.audit(entry, true, 'ok');
END $$;

CREATE FUNCTION api.alloc_stop(alloc_id uuid, no_shutdown_delay boolean, reschedule boolean,
                               entry jsonb, OUT eval_id uuid, OUT index bigint)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.next_index();
    SELECT * INTO eval_id, index
      FROM state.stop_alloc(alloc_id, no_shutdown_delay, reschedule, entry);
END $$;

CREATE OR REPLACE FUNCTION allocd.stop_allocation(id uuid, no_shutdown_delay boolean DEFAULT false,
                                                  reschedule boolean DEFAULT false)
RETURNS uuid LANGUAGE sql AS $$
    SELECT eval_id FROM state.stop_alloc(id, no_shutdown_delay, reschedule, jsonb_build_object(
        'Action', 'stop', 'AllocID', id, 'Source', 'sql:' || session_user))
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
       SET document = state.with_transition(a.document, t.value, index)
      FROM jsonb_each(transitions) AS t
     WHERE a.id = t.key::uuid;
    PERFORM state.audit(entry || jsonb_build_object('AllocID', t.key), true, 'ok')
       FROM jsonb_each(transitions) AS t WHERE t.value->'Migrate' = 'true';
    INSERT INTO state.evals (document) SELECT e.value FROM jsonb_each(evals) AS e
    ON CONFLICT (id) DO UPDATE SET document = excluded.document;
END $$;
COMMENT ON FUNCTION api.allocs_transition IS
    'Merges a transition into each allocation and stores the evaluations, or does nothing. '
    'Both arguments are objects, by id.';
