-- Telling a node which allocations were purged or collected. A node deletes files only when told so,
-- never because a record is absent. A removal is kept until the node no longer holds the allocation.

CREATE FUNCTION state.allocs_removed() RETURNS trigger LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM old_rows WHERE state.is_own(old_rows));
BEGIN
    IF ids <> '{}' THEN
        INSERT INTO state.removals
        SELECT node_id, id, state.write_index() FROM old_rows WHERE state.is_own(old_rows)
            ON CONFLICT (node_id, alloc_id) DO UPDATE SET index = excluded.index;
        DELETE FROM state.handovers WHERE alloc_id = ANY (ids);
        DELETE FROM state.losses WHERE alloc_id = ANY (ids);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER tell_nodes_on_delete AFTER DELETE ON state.allocs REFERENCING OLD TABLE AS old_rows
    EXECUTE FUNCTION state.allocs_removed();

CREATE FUNCTION state.removals_forgotten() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.removal_horizons AS h
    SELECT node_id::uuid, max(index) FROM old_rows
     GROUP BY node_id HAVING EXISTS (SELECT FROM state.nodes WHERE id = nullif(node_id, '')::uuid)
        ON CONFLICT (node_id) DO UPDATE SET index = excluded.index WHERE h.index < excluded.index;
    RETURN NULL;
END $$;

CREATE TRIGGER move_horizon AFTER DELETE ON state.removals REFERENCING OLD TABLE AS old_rows
    EXECUTE FUNCTION state.removals_forgotten();

CREATE FUNCTION state.is_back_on_record(r state.removals) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.allocs AS a WHERE id = r.alloc_id AND state.is_own(a));
END $$;
COMMENT ON FUNCTION state.is_back_on_record IS
    'Whether a removed allocation has been stored again, so that its files must stay.';

CREATE FUNCTION api.node_inventory(node uuid, held uuid[], first uuid, last uuid, OUT body json)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    most_forgotten CONSTANT integer := 2000;
    done uuid[] := ARRAY(SELECT alloc_id FROM state.removals
                          WHERE node_id = node::text AND alloc_id BETWEEN first AND last
                            AND alloc_id NOT IN (SELECT unnest(held))
                          ORDER BY alloc_id LIMIT most_forgotten);
BEGIN
    IF done <> '{}' THEN
        DELETE FROM state.removals WHERE node_id = node::text AND alloc_id = ANY (done);
    END IF;
    SELECT json_build_object('Removed', coalesce(json_agg(alloc_id), '[]'),
                             'More', cardinality(done) = most_forgotten) INTO body
      FROM state.removals AS r
     WHERE node_id = node::text AND alloc_id = ANY (held) AND NOT state.is_back_on_record(r);
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.node_inventory IS
    'Given all the allocations that a node `held` between two ids, names those that it is to '
    'remove, and forgets the removals that it has carried out. With `More`, some are left to forget.';
