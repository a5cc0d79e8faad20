-- Losing allocations with their node, and giving them back when it returns. settling.sql does both
-- in steps. A row of state.losses is a loss that can still be undone: that ends when a replacement
-- starts (starts.sql).

CREATE FUNCTION state.slot(a state.allocs) RETURNS text LANGUAGE sql IMMUTABLE
RETURN a.namespace || ' ' || a.job_id || ' ' || a.name
       || CASE WHEN a.job_type = 'system' THEN a.node_id ELSE '' END;
COMMENT ON FUNCTION state.slot IS
    'The place that an allocation fills in its job. It is equal for an allocation and those that '
    'replace it.';

CREATE FUNCTION state.has_losses(node uuid) RETURNS boolean LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.losses WHERE node_id = node::text);
END $$;

CREATE FUNCTION state.allocs_to_lose(u state.unsettled_nodes)
RETURNS TABLE (id uuid, create_index bigint) LANGUAGE sql STABLE AS $$
    SELECT a.id, a.create_index FROM state.allocs AS a
     WHERE a.node_id = u.node_id::text AND a.create_index >= u.reached
       AND state.is_own(a) AND NOT state.has_finished(a.client_status)
     ORDER BY a.create_index
$$;

CREATE FUNCTION state.losses_to_undo(u state.unsettled_nodes)
RETURNS TABLE (alloc_id uuid, create_index bigint) LANGUAGE sql STABLE AS $$
    SELECT l.alloc_id, l.create_index FROM state.losses AS l
     WHERE l.node_id = u.node_id::text AND l.create_index >= u.reached
     ORDER BY l.create_index
$$;

CREATE FUNCTION state.lose_allocs(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lost jsonb := jsonb_build_object('ClientStatus', 'lost', 'DesiredStatus', 'stop',
                                     'AllocModifyIndex', state.write_index());
    explained jsonb := lost || '{"DesiredDescription": "alloc is lost since its node is down"}';
BEGIN
    INSERT INTO state.losses (alloc_id, node_id, slot, create_index, client_status, was_wanted)
    SELECT id, node_id, state.slot(a), create_index, client_status, desired_status = 'run'
      FROM state.allocs AS a WHERE id = ANY (ids)
        ON CONFLICT DO NOTHING;
    UPDATE state.allocs
       SET document = document || CASE WHEN desired_status = 'run' THEN explained ELSE lost END
     WHERE id = ANY (ids);
END $$;

CREATE FUNCTION state.note_replacements() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    lost uuid[];
    placed uuid[];
BEGIN
    SELECT array_agg(l.alloc_id), array_agg(a.id) INTO lost, placed
      FROM new_rows AS a,
           LATERAL (SELECT alloc_id FROM state.losses
                     WHERE slot = state.slot(a) AND was_wanted OFFSET 0) AS l
     WHERE state.is_own(a);
    IF lost IS NOT NULL THEN
        UPDATE state.losses
           SET replacements = replacements || ARRAY(SELECT placed[place]
                                                      FROM unnest(array_positions(lost, alloc_id)) AS place)
         WHERE alloc_id = ANY (lost);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.note_replacements IS
    'Tells each loss of the allocations that are placed in its slot, so that undoing it need not '
    'search its job.';

CREATE TRIGGER note_replacements AFTER INSERT ON state.allocs REFERENCING NEW TABLE AS new_rows
    EXECUTE FUNCTION state.note_replacements();

CREATE FUNCTION state.may_come_back(alloc uuid) RETURNS boolean
LANGUAGE plpgsql STABLE COST 100000 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.losses AS l
                     JOIN state.nodes AS n ON n.id = l.node_id::uuid
                     JOIN state.allocs AS a ON a.id = l.alloc_id
                     JOIN state.jobs AS j ON (j.namespace, j.id) = (a.namespace, a.job_id)
                    WHERE l.alloc_id = alloc AND l.was_wanted AND NOT j.stopped
                      AND a.create_index >= j.create_index);
END $$;
COMMENT ON FUNCTION state.may_come_back IS
    'Whether an allocation is lost, and would run again if its node returned.';

-- `holders` has, by the id of each replacement, the allocation that has come back to its slot. That
-- becomes its NextAllocation, so that the scheduler no longer sees it as filling the slot.
CREATE FUNCTION state.withdraw_replacements(holders jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    replacements uuid[] := ARRAY(SELECT jsonb_object_keys(holders)::uuid);
    withdrawn uuid[];
BEGIN
    WITH changed AS (
        UPDATE state.allocs
           SET document = jsonb_build_object('NextAllocation', holders->id::text) || document
               || jsonb_build_object(
                   'DesiredStatus', 'stop', 'AllocModifyIndex', state.write_index(),
                   'DesiredDescription', 'alloc not needed as the one it replaces is back')
         WHERE id = ANY (replacements) AND (NOT document ? 'NextAllocation' OR client_status = 'lost')
        RETURNING id)
    SELECT array_agg(id) INTO withdrawn FROM changed;
    UPDATE state.losses SET was_wanted = false WHERE alloc_id = ANY (withdrawn);
    DELETE FROM state.handovers WHERE alloc_id = ANY (withdrawn);
END $$;

CREATE FUNCTION state.undo_losses(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kept uuid[];
    holders jsonb;
BEGIN
    kept := ARRAY(SELECT id FROM unnest(ids) AS id WHERE state.may_come_back(id));

    -- Of several that come back to one slot, the oldest is last here, and so holds it.
    holders := (SELECT jsonb_object_agg(replacement, l.alloc_id ORDER BY l.create_index DESC)
                  FROM state.losses AS l, unnest(l.replacements) AS replacement
                 WHERE l.alloc_id = ANY (kept));

    -- The new AllocModifyIndex makes the node report each allocation again, which brings its status
    -- and services up to date.
    UPDATE state.allocs AS a
       SET document = CASE WHEN a.id = ANY (kept)
                           THEN a.document - '{DesiredDescription, NextAllocation}'::text[]
                                || '{"DesiredStatus": "run"}'
                           ELSE a.document END
                      || jsonb_build_object(
                          'ClientStatus', (SELECT client_status FROM state.losses WHERE alloc_id = a.id),
                          'AllocModifyIndex', state.write_index())
     WHERE a.id = ANY (ids);
    DELETE FROM state.losses WHERE alloc_id = ANY (ids);
    IF holders IS NOT NULL THEN
        PERFORM state.withdraw_replacements(holders);
    END IF;

    -- System jobs are evaluated for every node that becomes ready.
    INSERT INTO state.returned_jobs
    SELECT DISTINCT node_id::uuid, namespace, job_id FROM state.allocs
     WHERE id = ANY (kept) AND job_type <> 'system'
        ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION state.undo_losses IS
    'Gives lost allocations their client status back. Those that are still wanted run on, and their '
    'replacements are withdrawn.';

CREATE FUNCTION state.losses_ended_by(a state.allocs) RETURNS SETOF state.losses
LANGUAGE sql STABLE AS $$
    SELECT * FROM state.losses AS l
     WHERE l.slot = state.slot(a) AND l.create_index < a.create_index AND l.was_wanted OFFSET 0
$$;
COMMENT ON FUNCTION state.losses_ended_by IS 'The losses that are final once this allocation starts.';

CREATE FUNCTION state.confirm_losses(started uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.losses
     WHERE alloc_id = ANY (ARRAY(SELECT l.alloc_id FROM state.allocs AS a, state.losses_ended_by(a) AS l
                                  WHERE a.id = ANY (started)));
END $$;
COMMENT ON FUNCTION state.confirm_losses IS
    'These replacements have started, so the losses of the allocations that they replace can no '
    'longer be undone.';
