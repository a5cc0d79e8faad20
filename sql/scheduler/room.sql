-- The room on each node. Triggers keep state.node_room equal to the node's record less its
-- unfinished allocations, so that neither a plan nor a step has to add those up.

CREATE TYPE api.usage_change AS (node_id text, sign bigint, cpu bigint, memory_mb bigint, ports integer[]);

CREATE FUNCTION state.announce_room() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.room_wanted) THEN
        PERFORM state.log_topic('room');
    END IF;
END $$;
COMMENT ON FUNCTION state.announce_room IS 'Wakes the schedulers, if any job is blocked.';

CREATE FUNCTION state.note_removal() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.last_removal (index) VALUES (state.write_index())
        ON CONFLICT (only_row) DO UPDATE SET index = excluded.index;
END $$;

CREATE FUNCTION state.change_usage(changes api.usage_change[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    index bigint := state.write_index();
    change record;
    has_freed boolean := false;
BEGIN
    FOR change IN
        SELECT node_id, bool_or(sign < 0) AS frees,
               sum(sign * cpu) FILTER (WHERE coalesce(place, 1) = 1)::bigint AS cpu,
               sum(sign * memory_mb) FILTER (WHERE coalesce(place, 1) = 1)::bigint AS memory_mb,
               array_agg(port) FILTER (WHERE sign > 0 AND port IS NOT NULL) AS taken,
               array_agg(port) FILTER (WHERE sign < 0 AND port IS NOT NULL) AS freed
          FROM unnest(changes) AS c
          LEFT JOIN LATERAL unnest(c.ports) WITH ORDINALITY AS p (port, place) ON true
         GROUP BY node_id
    LOOP
        UPDATE state.node_room
           SET used_cpu = used_cpu + change.cpu, used_memory_mb = used_memory_mb + change.memory_mb,
               used_ports = CASE WHEN change.freed IS NULL THEN used_ports || change.taken
                                 ELSE ARRAY(SELECT unnest(used_ports || change.taken)
                                            EXCEPT ALL SELECT unnest(change.freed)) END,
               freed_index = CASE WHEN change.frees THEN index ELSE freed_index END,
               changed_index = index
         WHERE node_id = change.node_id COLLATE "C";
        has_freed := has_freed OR change.frees;
    END LOOP;
    IF has_freed THEN
        PERFORM state.announce_room();
    END IF;
END $$;

CREATE FUNCTION state.track_usage() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changes api.usage_change[];
BEGIN
    IF TG_OP = 'UPDATE' THEN
        changes := ARRAY(
            SELECT (node_id, sum(sign), cpu, memory_mb, ports)::api.usage_change
              FROM (SELECT id, node_id, 1 AS sign, cpu, memory_mb, ports FROM new_rows AS a
                     WHERE state.is_own(a) AND NOT state.has_finished(client_status)
                    UNION ALL
                    SELECT id, node_id, -1, cpu, memory_mb, ports FROM old_rows AS a
                     WHERE state.is_own(a) AND NOT state.has_finished(client_status)) AS held
             GROUP BY id, node_id, cpu, memory_mb, ports HAVING sum(sign) <> 0);
    ELSE
        changes := ARRAY(
            SELECT (node_id, CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END, cpu, memory_mb,
                    ports)::api.usage_change
              FROM written_rows AS a WHERE state.is_own(a) AND NOT state.has_finished(client_status));
    END IF;
    IF cardinality(changes) > 0 THEN
        PERFORM state.change_usage(changes);
        IF TG_OP = 'DELETE' THEN
            PERFORM state.note_removal();
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER room_on_insert AFTER INSERT ON state.allocs
    REFERENCING NEW TABLE AS written_rows EXECUTE FUNCTION state.track_usage();
CREATE TRIGGER room_on_update AFTER UPDATE ON state.allocs
    REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows EXECUTE FUNCTION state.track_usage();
CREATE TRIGGER room_on_delete AFTER DELETE ON state.allocs
    REFERENCING OLD TABLE AS written_rows EXECUTE FUNCTION state.track_usage();

CREATE FUNCTION state.clear_room() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'nodes' THEN
        DELETE FROM state.node_room;
    ELSE
        UPDATE state.node_room
           SET used_cpu = 0, used_memory_mb = 0, used_ports = '{}',
               freed_index = state.write_index(), changed_index = state.write_index();
    END IF;
    PERFORM state.note_removal();
    RETURN NULL;
END $$;

CREATE TRIGGER room_on_truncate AFTER TRUNCATE ON state.allocs EXECUTE FUNCTION state.clear_room();
CREATE TRIGGER room_on_truncate AFTER TRUNCATE ON state.nodes EXECUTE FUNCTION state.clear_room();

CREATE FUNCTION state.capacity(node jsonb, kind text, amount text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN coalesce((node->'NodeResources'->kind->>amount)::bigint, 0)
       - coalesce((node->'ReservedResources'->kind->>amount)::bigint, 0);

CREATE FUNCTION state.track_nodes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM written_rows) THEN
        RETURN NULL;
    ELSIF TG_OP = 'DELETE' THEN
        DELETE FROM state.node_room WHERE node_id = ANY (ARRAY(SELECT id::text FROM written_rows));
        PERFORM state.note_removal();
        RETURN NULL;
    END IF;

    INSERT INTO state.node_room
    SELECT id, status = 'ready', state.capacity(document, 'Cpu', 'CpuShares'),
           state.capacity(document, 'Memory', 'MemoryMB'), 0, 0, '{}', index, index, index
      FROM written_rows, state.write_index() AS index
        ON CONFLICT (node_id) DO UPDATE
       SET (is_ready, cpu, memory_mb, node_index, freed_index, changed_index)
           = (excluded.is_ready, excluded.cpu, excluded.memory_mb, excluded.node_index,
              excluded.freed_index, excluded.changed_index);

    -- A node that was deleted may come back before its allocations are marked lost.
    IF TG_OP = 'INSERT' THEN
        PERFORM state.change_usage(ARRAY(
            SELECT (node_id, 1, cpu, memory_mb, ports)::api.usage_change FROM state.allocs AS a
             WHERE node_id = ANY (ARRAY(SELECT id::text FROM written_rows))
               AND state.is_own(a) AND NOT state.has_finished(client_status)));
    END IF;
    PERFORM state.announce_room() WHERE EXISTS (SELECT FROM written_rows WHERE status = 'ready');
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names. On insert, this one must come before any that changes
-- the node's allocations.
CREATE TRIGGER count_room_on_insert AFTER INSERT ON state.nodes
    REFERENCING NEW TABLE AS written_rows EXECUTE FUNCTION state.track_nodes();
CREATE TRIGGER count_room_on_update AFTER UPDATE ON state.nodes
    REFERENCING NEW TABLE AS written_rows EXECUTE FUNCTION state.track_nodes();
CREATE TRIGGER count_room_on_delete AFTER DELETE ON state.nodes
    REFERENCING OLD TABLE AS written_rows EXECUTE FUNCTION state.track_nodes();
