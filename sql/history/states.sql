-- Reading the states of allocations.
--
-- An allocation's present state is its row in state.allocs or, once it is gone, in
-- state.collected_allocs. Each earlier state is a row of state.alloc_history, which holds only how
-- it differs from the next (deltas.sql). Every sixteenth is a keyframe and holds all, which bounds
-- the cost of rebuilding a state.

-- The branches have no WHERE, so that the planner treats them as parts of one table.
CREATE OR REPLACE VIEW state.alloc_states AS
SELECT id, alloc_id, index, modify_index, event, recorded_at, replaced_at, changed_at, ended_at,
       created_at, namespace, job_id, job_version, task_group, name, node_id, deployment_id,
       client_status, desired_status, cpu, memory_mb, depth, is_keyframe, document, details, task_states
  FROM state.alloc_history
 UNION ALL
SELECT state_id, id, state_index, modify_index, state_event, recorded_at, 'infinity'::timestamptz,
       changed_at, 'infinity'::timestamptz, created_at, namespace, job_id, job_version, task_group,
       name, nullif(node_id, '')::uuid, deployment_id, state.client_status(client_status),
       state.desired_status(desired_status), reserved_cpu, reserved_memory_mb, state_depth, true,
       document, details, task_states
  FROM state.allocs
 UNION ALL
SELECT state_id, id, state_index, modify_index, 'AllocationDeleted'::state.alloc_event, collected_at,
       collected_at, changed_at, 'infinity'::timestamptz, created_at, namespace, job_id, job_version,
       task_group, name, nullif(node_id, '')::uuid, deployment_id, state.client_status(client_status),
       state.desired_status(desired_status), reserved_cpu, reserved_memory_mb, state_depth, true,
       document, details, task_states
  FROM state.collected_allocs;
COMMENT ON VIEW state.alloc_states IS
    'Every stored state. Retention hides those whose replaced_at is before the horizon.';

-- Here and elsewhere, `alloc_id = ANY` leaves history_by_alloc as the only index that has the order.
CREATE FUNCTION state.whole_states(alloc uuid, first_id bigint DEFAULT -9223372036854775807,
                                   last_id bigint DEFAULT 9223372036854775807)
RETURNS TABLE (id bigint, recorded_at timestamptz, gone boolean, document text)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off SET jit = off
AS $$
DECLARE
    start_id bigint := (SELECT h.id FROM state.alloc_history AS h
                         WHERE h.alloc_id = ANY (ARRAY[alloc]) AND h.id >= last_id AND h.is_keyframe
                         ORDER BY h.alloc_id, h.id LIMIT 1);
    next_depth smallint;
    present record;
    past state.alloc_history;
    whole record;
BEGIN
    SELECT NULL::jsonb AS document, NULL::jsonb AS details, NULL::text AS task_states INTO whole;
    IF start_id IS NULL THEN
        FOR present IN
            SELECT a.state_id, a.recorded_at, false AS gone, a.state_depth, a.document, a.details,
                   a.task_states
              FROM state.allocs AS a WHERE a.id = alloc
             UNION ALL
            SELECT c.state_id, c.collected_at, true, c.state_depth, c.document, c.details, c.task_states
              FROM state.collected_allocs AS c WHERE c.id = alloc
        LOOP
            whole.document := present.document;
            whole.details := present.details;
            whole.task_states := present.task_states;
            next_depth := present.state_depth;
            IF present.state_id BETWEEN first_id AND last_id THEN
                RETURN QUERY VALUES (present.state_id, present.recorded_at, present.gone,
                                     state.whole_text(whole.document, whole.details, whole.task_states));
            END IF;
        END LOOP;
    END IF;

    FOR past IN SELECT * FROM state.alloc_history AS h
                 WHERE h.alloc_id = ANY (ARRAY[alloc])
                   AND h.id BETWEEN first_id AND coalesce(start_id, 9223372036854775807)
                 ORDER BY h.alloc_id DESC, h.id DESC
    LOOP
        -- Where the clock was set back, a state can outlast the one that its delta rests on.
        IF NOT past.is_keyframe AND past.depth + 1 IS DISTINCT FROM next_depth THEN
            next_depth := NULL;
            CONTINUE;
        END IF;
        whole := state.apply_delta(past, whole.document, whole.details, whole.task_states);
        next_depth := past.depth;
        IF past.id <= last_id THEN
            id := past.id;
            recorded_at := past.recorded_at;
            gone := past.event = 'AllocationDeleted';
            document := state.whole_text(whole.document, whole.details, whole.task_states);
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION state.whole_states IS
    'An allocation''s states with ids in this range, newest first, each as the JSON of the whole '
    'allocation less its job.';

CREATE FUNCTION state.whole_state(alloc uuid, state_id bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT document FROM state.whole_states(alloc, state_id, state_id));
END $$;
COMMENT ON FUNCTION state.whole_state IS
    'One state, as the JSON of the whole allocation less its job. The arguments are alloc_id and id '
    'of allocd.allocation_history or allocd.allocations_at.';

CREATE FUNCTION api.history_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    alloc uuid := q.options->>'alloc';
    start bigint := substring(q.start FROM '^\d{1,18}$');
    page bigint[];
BEGIN
    RETURN NEXT state.list_head(state.table_index('allocs'));
    EXECUTE format($query$
        SELECT ARRAY(
            (SELECT id FROM state.alloc_history
              WHERE alloc_id = ANY (ARRAY[$2]) AND ($3 IS NULL OR id %1$s $3)
                AND event <> 'AllocationDeleted' AND state.in_namespaces($1.namespaces, namespace)
                AND replaced_at >= (SELECT recorded_at FROM state.history_horizon)
              ORDER BY alloc_id %2$s, id %2$s LIMIT $1.most_rows)
             UNION ALL
            SELECT state_id FROM state.allocs
             WHERE id = $2 AND ($3 IS NULL OR state_id %1$s $3)
               AND state.in_namespaces($1.namespaces, namespace)
             ORDER BY 1 %2$s LIMIT $1.most_rows)
    $query$, state.onwards(q), state.direction(q)) INTO page USING q, alloc, start;
    RETURN QUERY
    SELECT 0::bigint, s.id::text COLLATE "C", NULL::text, s.document
      FROM unnest(page) WITH ORDINALITY AS p (id, place)
      JOIN state.whole_states(alloc, least(page[1], page[cardinality(page)]),
                              greatest(page[1], page[cardinality(page)])) AS s USING (id)
     ORDER BY p.place;
END $$;
