-- What becomes of a deleted namespace's records.
--
-- They move to an archive: their column `namespace` changes from `prod` to a name such as `prod~3`,
-- which no namespace can have and no policy matches (src/model/acl/acl.c). Every read and the scheduler
-- select by that column, so none of them needs to know. Triggers start the move, whoever deletes;
-- it goes on in bounded steps, and ends before a namespace of that name exists again.
--
-- Documents keep the namespace's old name. The exception is a job's, which names the archive, so
-- that evaluations and allocations that are made from it land there too.

CREATE FUNCTION state.is_archive(namespace text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN strpos(namespace, '~') > 0;

-- This reads the catalog, so that a table that is added later is archived too.
CREATE FUNCTION state.namespaced_tables() RETURNS TABLE (name regclass, is_served boolean)
LANGUAGE sql STABLE AS $$
    SELECT c.oid::regclass,
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'prepare_row')
      FROM pg_class AS c JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'namespace'
     WHERE c.relnamespace = 'state'::regnamespace AND c.relkind IN ('r', 'p')
       AND NOT c.relispartition
     ORDER BY c.relname <> 'jobs', 2 DESC, c.relname
$$;
COMMENT ON FUNCTION state.namespaced_tables IS
    'The tables with a column `namespace`, in the order in which they are archived. Jobs go first, '
    'since the scheduler must not find a job without its allocations.';

CREATE FUNCTION state.without_records(namespaces text[], since timestamptz DEFAULT '-infinity')
RETURNS text[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
    part record;
BEGIN
    FOR part IN SELECT name, key FROM state.namespaced_tables()
                  LEFT JOIN state.partitioned_tables() ON parent = name
    LOOP
        EXIT WHEN namespaces = '{}';
        EXECUTE format('SELECT ARRAY(SELECT n FROM unnest($1) AS n
                                      WHERE NOT EXISTS (SELECT FROM %s WHERE namespace = n %s OFFSET 0))',
                       part.name, 'AND ' || quote_ident(part.key) || ' >= $2')
           INTO namespaces USING namespaces, since;
    END LOOP;
    RETURN namespaces;
END $$;
COMMENT ON FUNCTION state.without_records IS
    'Those of the namespaces that have no row in any table. In a table that is partitioned by time, '
    'only the rows from `since` on count.';

CREATE FUNCTION state.move_to_archive(deleted text, OUT more boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    -- The rows that one step may move. A row of a table with triggers counts as four.
    budget integer := state.step_rows();
    target text;
    part record;
    cost integer;
    moved integer;
BEGIN
    PERFORM state.write_index();
    target := (SELECT archive FROM state.deleted_namespaces WHERE name = deleted AND is_moving);
    IF target IS NULL THEN
        more := false;
        RETURN;
    END IF;

    -- A row that is being pruned is left for a later step. A ctid is unique only in its partition.
    FOR part IN SELECT * FROM state.namespaced_tables() LOOP
        cost := CASE WHEN part.is_served THEN 4 ELSE 1 END;
        EXECUTE format('WITH picked AS (SELECT tableoid, ctid FROM %1$s WHERE namespace = $1
                                         LIMIT $3 FOR UPDATE SKIP LOCKED)
                        UPDATE %1$s SET namespace = $2
                         WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked))
                           AND ((tableoid, ctid) IN (TABLE picked)) IS TRUE', part.name)
        USING deleted, target, budget / cost;
        GET DIAGNOSTICS moved = ROW_COUNT;
        budget := budget - moved * cost;
        IF moved > 0 AND part.name = 'state.collected_allocs'::regclass THEN
            PERFORM state.log_topic('collected');
        ELSIF moved > 0 AND part.name = 'state.alloc_history'::regclass THEN
            PERFORM state.log_topic('history');
        END IF;
        EXIT WHEN budget = 0;
    END LOOP;

    more := budget = 0 OR state.without_records(ARRAY[deleted]) = '{}';
    IF NOT more THEN
        UPDATE state.deleted_namespaces SET is_moving = false WHERE archive = target;
    END IF;
END $$;
COMMENT ON FUNCTION state.move_to_archive IS
    'Moves a bounded number of a deleted namespace''s records to its archive. Call again while '
    '`more`.';

CREATE FUNCTION api.namespace_clear(wanted text, OUT more boolean) LANGUAGE plpgsql AS $$
BEGIN
    more := EXISTS (SELECT FROM state.deleted_namespaces WHERE name = wanted AND is_moving);
    IF more THEN
        PERFORM state.begin_step();
        more := state.move_to_archive(wanted);
    END IF;
END $$;
COMMENT ON FUNCTION api.namespace_clear IS
    'Archives a batch of the records of a deleted namespace, before one of that name is made. Call '
    'again while `more`.';

CREATE FUNCTION api.archives_tend(OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    moving text := (SELECT name FROM state.deleted_namespaces WHERE is_moving ORDER BY id LIMIT 1);
    horizon timestamptz := (SELECT recorded_at FROM state.history_horizon);
    emptied text[];
BEGIN
    more := moving IS NOT NULL;
    IF more THEN
        PERFORM state.begin_step();
        PERFORM state.move_to_archive(moving);
        RETURN;
    END IF;

    emptied := state.without_records(ARRAY(SELECT archive FROM state.deleted_namespaces
                                            WHERE NOT is_moving), horizon);
    IF emptied <> '{}' THEN
        PERFORM state.begin_step();
        PERFORM state.log_topic('namespaces/deleted');
        DELETE FROM state.deleted_namespaces
         WHERE archive IN (SELECT unnest(state.without_records(emptied[:100], horizon)));
    END IF;
END $$;
COMMENT ON FUNCTION api.archives_tend IS
    'Archives a batch of the records of the namespace that was deleted first. If none is left to '
    'move, forgets the archives that retention has emptied.';

CREATE FUNCTION state.latest_archive(deleted text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT archive FROM state.deleted_namespaces WHERE name = deleted ORDER BY id DESC LIMIT 1);
END $$;

-- The triggers for a namespace that is created, renamed or deleted.

CREATE FUNCTION state.namespace_ended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.require_idle(OLD.name, '');
    IF state.without_records(ARRAY[OLD.name]) = '{}' THEN
        INSERT INTO state.deleted_namespaces (name, is_moving) VALUES (OLD.name, true);
        PERFORM state.log_topic('namespaces/deleted');
        PERFORM state.move_to_archive(OLD.name);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION state.namespace_begun() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF state.latest_archive(NEW.name) IS NOT NULL THEN
        PERFORM state.log_topic('namespaces/deleted');
        WHILE state.move_to_archive(NEW.name) LOOP END LOOP;
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION state.refuse_truncation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'namespaces cannot be truncated: DELETE them, which archives their records';
END $$;

CREATE TRIGGER on_deletion AFTER DELETE ON state.namespaces FOR EACH ROW
    EXECUTE FUNCTION state.namespace_ended();
CREATE TRIGGER on_creation AFTER INSERT ON state.namespaces FOR EACH ROW
    EXECUTE FUNCTION state.namespace_begun();
CREATE TRIGGER on_rename_from AFTER UPDATE ON state.namespaces FOR EACH ROW
    WHEN (NEW.name <> OLD.name) EXECUTE FUNCTION state.namespace_ended();
CREATE TRIGGER on_rename_to AFTER UPDATE ON state.namespaces FOR EACH ROW
    WHEN (NEW.name <> OLD.name) EXECUTE FUNCTION state.namespace_begun();
CREATE TRIGGER on_truncation BEFORE TRUNCATE ON state.namespaces
    EXECUTE FUNCTION state.refuse_truncation();

-- The triggers for a record that is written. Triggers fire in the order of their names, so these
-- come after prepare_row, which has taken the namespace from the document. A WHEN clause is planned
-- anew for each statement, so those here call no function that would be inlined.

CREATE FUNCTION state.send_to_archive() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    target text := (SELECT archive FROM state.deleted_namespaces
                     WHERE name = OLD.namespace AND is_moving);
BEGIN
    IF target IS NULL THEN
        RETURN NEW;
    END IF;
    OLD.namespace := target;
    IF TG_TABLE_NAME = 'jobs' THEN
        OLD.document := OLD.document || jsonb_build_object('Namespace', target);
    END IF;
    RETURN OLD;
END $$;
COMMENT ON FUNCTION state.send_to_archive IS
    'Undoes what prepare_row did to a record that is being archived, so that it keeps its indexes '
    'and times.';

CREATE FUNCTION state.stay_in_archive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.namespace := OLD.namespace;
    RETURN NEW;
END $$;

DO $$
DECLARE
    served regclass;
BEGIN
    FOR served IN SELECT name FROM state.namespaced_tables() WHERE is_served LOOP
        EXECUTE format($triggers$
            CREATE TRIGGER send_to_archive BEFORE UPDATE OF namespace ON %1$s FOR EACH ROW
                EXECUTE FUNCTION state.send_to_archive();
            CREATE TRIGGER stay_in_archive BEFORE UPDATE ON %1$s FOR EACH ROW
                WHEN (strpos(OLD.namespace, '~') > 0) EXECUTE FUNCTION state.stay_in_archive()
        $triggers$, served);
    END LOOP;
END $$;

CREATE FUNCTION state.nomad_create_index(document jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN (document#>>'{Verbatim,CreateIndex}')::bigint;
COMMENT ON FUNCTION state.nomad_create_index IS
    'The CreateIndex that a namespace has in Nomad; NULL unless it is mirrored.';

CREATE FUNCTION state.trace_imported_alloc() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    given text := NEW.document->>'Namespace';
    latest text := state.latest_archive(given);
    born bigint;
    held text;
BEGIN
    IF latest IS NULL THEN
        RETURN NEW;
    END IF;
    born := (SELECT state.nomad_create_index(document) FROM state.namespaces WHERE name = given);
    held := coalesce(OLD.namespace, (SELECT namespace FROM state.collected_allocs WHERE id = NEW.id));
    NEW.namespace := CASE WHEN NEW.create_index >= born THEN given
                          WHEN state.is_archive(held) THEN held
                          WHEN NEW.create_index < born THEN latest
                          ELSE NEW.namespace END;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION state.trace_imported_alloc IS
    'An archived allocation that is imported again stays archived, also if it was collected. In a '
    'mirror, Nomad''s indexes tell which namespace of that name it was made in.';

-- Not state.is_own: with a generated column, a BEFORE trigger's WHEN may not use NEW as a whole.
CREATE TRIGGER trace_to_archive BEFORE INSERT OR UPDATE ON state.allocs FOR EACH ROW
    WHEN (NEW.imported) EXECUTE FUNCTION state.trace_imported_alloc();

CREATE FUNCTION state.trace_service() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF state.latest_archive(NEW.namespace) IS NOT NULL THEN
        NEW.namespace := coalesce(
            (SELECT namespace FROM state.allocs WHERE id = NEW.alloc_id
              UNION ALL SELECT namespace FROM state.collected_allocs WHERE id = NEW.alloc_id
              UNION ALL SELECT namespace FROM state.services WHERE alloc_id = NEW.alloc_id LIMIT 1),
            NEW.namespace);
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION state.trace_service IS
    'Puts a new service in the archive of its allocation, if that is in one.';

CREATE TRIGGER trace_to_archive BEFORE INSERT ON state.services FOR EACH ROW
    EXECUTE FUNCTION state.trace_service();

CREATE FUNCTION state.return_from_archives(remade text, born bigint, OUT more boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT a.id FROM state.deleted_namespaces AS d
                          JOIN state.allocs AS a ON a.namespace = d.archive
                         WHERE d.name = remade AND a.create_index >= born AND NOT state.is_own(a)
                         LIMIT state.step_rows() / 4);
    states integer;
    events integer;
BEGIN
    more := ids <> '{}';
    IF NOT more THEN
        RETURN;
    END IF;
    PERFORM state.begin_step();

    UPDATE state.alloc_history SET namespace = remade
     WHERE (id, replaced_at) IN (SELECT id, replaced_at FROM state.alloc_history
                                  WHERE alloc_id = ANY (ids) AND namespace <> remade
                                  LIMIT state.step_rows());
    GET DIAGNOSTICS states = ROW_COUNT;
    UPDATE state.task_events SET namespace = remade
     WHERE (id, recorded_at) IN (SELECT id, recorded_at FROM state.task_events
                                  WHERE alloc_id = ANY (ids) AND namespace <> remade
                                  LIMIT state.step_rows());
    GET DIAGNOSTICS events = ROW_COUNT;
    PERFORM state.log_topic('history');

    -- The allocations go last, since the next step finds its work by them.
    IF greatest(states, events) < state.step_rows() THEN
        PERFORM state.keep_indexes(true);
        UPDATE state.allocs SET document = document WHERE id = ANY (ids);
        PERFORM state.keep_indexes(false);
    END IF;
END $$;
COMMENT ON FUNCTION state.return_from_archives IS
    'A step in taking mirrored allocations that belong to a namespace made anew at index `born` out '
    'of its namesake''s archives. A mirror may store them before it learns that the old namespace '
    'is gone. Call again while `more`.';

-- Nothing runs in a deleted namespace, whether its records have moved yet or not.

CREATE FUNCTION state.is_deleted(namespace text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN state.is_archive(namespace)
           OR EXISTS (SELECT FROM state.deleted_namespaces WHERE name = namespace AND is_moving);
END $$;

CREATE FUNCTION state.keep_finished() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF state.is_own(OLD) AND NOT state.has_finished(NEW.document->>'ClientStatus')
       AND state.is_deleted(OLD.namespace) THEN
        NEW := OLD;
        NEW.document := OLD.document || jsonb_build_object('AllocModifyIndex', state.write_index());
    END IF;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION state.keep_finished IS
    'In a deleted namespace, a lost allocation stays lost when its node returns. The new '
    'AllocModifyIndex makes the node fetch it, and so stop it.';

CREATE TRIGGER keep_finished BEFORE UPDATE OF document ON state.allocs FOR EACH ROW
    WHEN (OLD.finish_time IS NOT NULL) EXECUTE FUNCTION state.keep_finished();

CREATE FUNCTION state.withhold_eval() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.status := 'canceled';
    NEW.document := NEW.document
        || '{"Status": "canceled", "StatusDescription": "its namespace was deleted"}';
    RETURN NEW;
END $$;

CREATE TRIGGER withhold_in_archive BEFORE INSERT OR UPDATE ON state.evals FOR EACH ROW
    WHEN (NEW.status IN ('pending', 'blocked') AND state.is_deleted(NEW.namespace))
    EXECUTE FUNCTION state.withhold_eval();
