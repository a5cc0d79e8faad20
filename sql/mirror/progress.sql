-- How far the copy has come, and what it holds.
-- src/ingest/mirror/progress.h says what the indexes mean.

CREATE FUNCTION api.mirror_progress()
RETURNS TABLE (name text, index bigint, through bigint, floor bigint, namespaces json, cursor bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.name COLLATE "default", t.index, t.through, t.floor, to_json(t.namespaces), m.cursor
      FROM state.mirror AS m LEFT JOIN state.mirror_tables AS t ON true;
END $$;
COMMENT ON FUNCTION api.mirror_progress IS
    'A row for each table, with the namespaces that are held whole: NULL for all. No rows unless this '
    'is a mirror.';

-- A watcher returns when its table's index passes the one that it gave. Where records were stored
-- before their index could be raised, only their topics can wake it, so those are logged again.
CREATE FUNCTION state.log_raised_index(raised text, logged_to bigint) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    own bigint := state.write_index();
BEGIN
    PERFORM state.log_change(raised, CASE WHEN logged_to >= (SELECT min(index) FROM state.changes) THEN ARRAY(
        SELECT DISTINCT unnest(topics[:cardinality(topics) - 1]) FROM state.changes
         WHERE index > logged_to AND index < own AND topics[cardinality(topics)] = raised
         LIMIT 2000) END);
END $$;

CREATE FUNCTION api.mirror_advance(stored bigint, tables jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given record;
    was state.mirror_tables;
BEGIN
    FOR given IN SELECT * FROM jsonb_to_recordset(tables)
                     AS (name text, index bigint, through bigint, floor bigint, is_ahead boolean)
    LOOP
        PERFORM state.begin_step();
        SELECT * INTO STRICT was FROM state.mirror_tables WHERE name = given.name;
        IF given.index < was.index THEN
            PERFORM state.log_topic('*');
        ELSE
            PERFORM state.log_raised_index(given.name, was.logged_to);
        END IF;
        UPDATE state.mirror_tables
           SET index = given.index, through = given.through, floor = given.floor,
               logged_to = CASE WHEN given.is_ahead THEN logged_to ELSE state.write_index() END
         WHERE name = given.name;
    END LOOP;
    IF stored IS NOT NULL THEN
        UPDATE state.mirror SET cursor = stored;
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_advance IS
    'Records the index of the last batch of events that is stored, unless that is NULL, and the indexes '
    'of some tables. One `is_ahead` if it holds a record that is newer than its index.';

CREATE FUNCTION api.mirror_contact(lag bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.mirror SET contact_at = clock_timestamp() - lag / 1000 * interval '1 microsecond';
    IF NOT FOUND THEN
        PERFORM state.fail(409, 'this database is no longer a mirror');
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_contact IS
    'Records that the copy has all that Nomad had so many nanoseconds ago.';

CREATE FUNCTION api.mirror_hold(held text, whole text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM state.mirror_tables WHERE name = held AND namespaces IS DISTINCT FROM whole) THEN
        PERFORM state.log_topic('*');
        UPDATE state.mirror_tables SET namespaces = whole WHERE name = held;
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_hold IS 'Sets the namespaces in which a table is whole; NULL for all.';
