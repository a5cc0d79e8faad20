-- Heartbeats, and the search for the nodes that have fallen silent or have returned.
--
-- Hearing a heartbeat and searching take no counter, so no write can delay them. Only marking the
-- nodes that were found does, and it gives up soon and is tried again.

CREATE FUNCTION state.is_late(expires_at timestamptz, ttl bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN expires_at < now() + ttl / 2000 * interval '1 us';
COMMENT ON FUNCTION state.is_late IS 'Whether half of a node''s TTL has passed without a heartbeat.';

CREATE FUNCTION state.is_steady(node uuid, ttl bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM state.heartbeats
                WHERE node_id = node AND unsteady_until < now() AND NOT state.is_late(expires_at, ttl));
COMMENT ON FUNCTION state.is_steady IS
    'False while a node is late with its heartbeat, and for a TTL after. The same fault may have '
    'cut off other nodes, so this one must give them time to return before it replaces their '
    'allocations.';

CREATE FUNCTION state.is_in_contact(n state.nodes, h state.heartbeats, looked_at timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN h.expires_at >= looked_at AND (n.status = 'ready' OR h.node_index >= n.modify_index);
COMMENT ON FUNCTION state.is_in_contact IS
    'Whether a node''s heartbeat has not expired and, if the node is down, came after it went down.';

-- Searches come each second from every worker, and queue with the heartbeats. So a longer time with
-- neither is one in which no heartbeat could be heard. That silence is not the nodes' fault, and
-- their heartbeats last that much longer. Nothing here waits for a lock: a heartbeat that is locked
-- is being renewed.
CREATE FUNCTION state.note_listening(ttl bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    least_outage CONSTANT interval := '2 s';
    moment timestamptz := clock_timestamp();
    earlier timestamptz;
BEGIN
    SELECT looked_at INTO earlier FROM state.heartbeat_watch
     WHERE looked_at NOT BETWEEN moment - interval '250 ms' AND moment + interval '250 ms'
       FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    ELSIF moment - earlier >= least_outage THEN
        UPDATE state.heartbeats
           SET expires_at = greatest(expires_at, least(expires_at + (moment - earlier),
                                                       moment + ttl / 1000 * interval '1 us'))
         WHERE node_id = ANY (ARRAY(SELECT node_id FROM state.heartbeats
                                     WHERE expires_at >= earlier FOR UPDATE SKIP LOCKED));
    END IF;
    UPDATE state.heartbeat_watch SET looked_at = moment;
END $$;
COMMENT ON FUNCTION state.note_listening IS
    'Records that heartbeats can be heard now. A heartbeat has expired once that time is past it.';

-- It locks the rows in the order of their ids, since two batches may have several in common.
CREATE FUNCTION state.renew_heartbeats(nodes uuid[], ttl bigint, OUT returned uuid[])
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    expiry timestamptz := clock_timestamp() + ttl / 1000 * interval '1 us';
BEGIN
    PERFORM FROM state.heartbeats WHERE node_id = ANY (nodes) ORDER BY node_id FOR UPDATE;
    WITH renewed AS (
        UPDATE state.heartbeats AS h
           SET expires_at = expiry,
               node_index = greatest(h.node_index,
                                     (SELECT modify_index FROM state.nodes WHERE id = h.node_id)),
               unsteady_until = CASE WHEN state.is_late(h.expires_at, ttl)
                                     THEN expiry ELSE h.unsteady_until END
         WHERE h.node_id = ANY (nodes)
        RETURNING node_id)
    SELECT array_agg(node_id) INTO returned FROM renewed AS r
     WHERE (SELECT status FROM state.nodes WHERE id = r.node_id) = 'down'
       AND (SELECT is_returning FROM state.unsettled_nodes WHERE node_id = r.node_id) IS NOT TRUE;
END $$;

CREATE FUNCTION api.nodes_heartbeat(nodes uuid[], ttl bigint, OUT returned uuid[])
LANGUAGE plpgsql AS $$
BEGIN
    returned := state.renew_heartbeats(nodes, ttl);
    PERFORM state.note_listening(ttl);
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.nodes_heartbeat IS
    'Hears these nodes'' heartbeats. Gives those that are for api.nodes_mark, or NULL.';

CREATE FUNCTION state.nodes_to_mark() RETURNS TABLE (id uuid, is_ready boolean, is_back boolean)
LANGUAGE sql STABLE AS $$
    SELECT n.id, n.status = 'ready', in_contact
      FROM state.nodes AS n
      JOIN state.heartbeats AS h ON h.node_id = n.id
      LEFT JOIN state.unsettled_nodes AS u ON u.node_id = n.id,
           LATERAL (SELECT state.is_in_contact(n, h, (SELECT looked_at FROM state.heartbeat_watch)))
           AS contact (in_contact)
     WHERE in_contact <> (n.status = 'ready' OR coalesce(u.is_returning, false))
$$;
COMMENT ON FUNCTION state.nodes_to_mark IS
    'The silent nodes that are ready or returning, and the others that are in contact.';

CREATE FUNCTION api.nodes_search(ttl bigint) RETURNS TABLE (nodes uuid[]) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM state.nodes) THEN
        RETURN;
    END IF;
    PERFORM state.note_listening(ttl);
    RETURN QUERY
    SELECT array_agg(id)
      FROM (SELECT id, (row_number() OVER (ORDER BY is_back) - 1) / (state.step_rows() / 2) AS step
              FROM state.nodes_to_mark()) AS found_nodes
     GROUP BY step ORDER BY step;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.nodes_search IS
    'The nodes to mark, the silent ones first. Each row has enough for one call of api.nodes_mark.';

CREATE FUNCTION state.try_counter() RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
    PERFORM state.write_index();
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

CREATE FUNCTION api.nodes_mark(nodes uuid[], OUT is_done boolean) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    silent uuid[];
    silent_again uuid[];
    returned uuid[];
BEGIN
    -- Every worker's search finds the same nodes.
    is_done := NOT EXISTS (SELECT FROM unnest(nodes) AS node,
                                       LATERAL (SELECT FROM state.nodes_to_mark() WHERE id = node OFFSET 0) AS m);
    IF is_done OR NOT state.try_counter() THEN
        RETURN;
    END IF;

    SELECT array_agg(id) FILTER (WHERE is_ready), array_agg(id) FILTER (WHERE NOT is_ready AND NOT is_back),
           array_agg(id) FILTER (WHERE is_back)
      INTO silent, silent_again, returned
      FROM unnest(nodes) AS node, LATERAL (SELECT * FROM state.nodes_to_mark() WHERE id = node OFFSET 0) AS m;
    IF silent IS NOT NULL THEN
        UPDATE state.nodes SET document = state.with_node_event(document, 'down', 'Node heartbeat missed')
         WHERE id = ANY (silent);
    END IF;
    PERFORM state.unsettle_nodes(silent_again, false), state.unsettle_nodes(returned, true);
    PERFORM state.settle_briefly(silent || silent_again || returned);
    is_done := true;
END $$;
COMMENT ON FUNCTION api.nodes_mark IS
    'Marks those of the nodes that are silent as down, and begins the return of those that are in '
    'contact again. It is not done if the counter did not come free soon.';
