-- The log of changes: the topics (topics.sql) that each index touched. Triggers keep it for every
-- table that the API serves. Workers read it to learn what to evict and whom to wake.

CREATE FUNCTION state.table_index(table_name text) RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN coalesce((SELECT greatest(index, 0) FROM state.mirror_tables WHERE name = table_name),
                    (SELECT last_index FROM state.table_indexes WHERE name = table_name
                      ORDER BY last_index DESC LIMIT 1));
END $$;
COMMENT ON FUNCTION state.table_index IS
    'The index of the last write to a table. Like the counter, it is read from the top of its key. '
    'In a mirror it is Nomad''s, for the tables that are copied.';

CREATE FUNCTION state.log_change(table_name text, topics text[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    index bigint := state.write_index();
BEGIN
    INSERT INTO state.changes
    VALUES (index, CASE WHEN cardinality(topics) < 2000 THEN topics ELSE ARRAY[table_name || '/*'] END
                   || table_name);
    UPDATE state.table_indexes SET last_index = index
     WHERE name = table_name
       AND last_index = (SELECT nullif(last_index, index) FROM state.table_indexes
                          WHERE name = table_name ORDER BY last_index DESC LIMIT 1);
END $$;
COMMENT ON FUNCTION state.log_change IS
    'Logs topics by their full names, and last their table. For NULL, and from 2000 on, it logs the '
    'table''s wildcard in their place.';

CREATE FUNCTION state.log_topic(topic text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.log_change(table_name, ARRAY[name]) FROM state.topics()
      WHERE name = topic AND key IS NULL;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'state.topics has no topic "%" without a key', topic;
    END IF;
END $$;
COMMENT ON FUNCTION state.log_topic IS 'Logs a change that no table''s triggers log. Takes the counter.';

CREATE OR REPLACE PROCEDURE state.serve_table(served text, row_trigger text)
LANGUAGE plpgsql AS $$
DECLARE
    row_topics text := (SELECT string_agg(format('%L || %s', name || '/', key), ', ')
                          FROM state.topics() WHERE table_name = served AND key IS NOT NULL);
BEGIN
    IF row_topics IS NULL THEN
        RAISE EXCEPTION 'state.topics has no topic for the rows of "%"', served;
    END IF;
    EXECUTE format($template$
        CREATE OR REPLACE FUNCTION state.log_%1$s() RETURNS trigger LANGUAGE plpgsql AS $log$
        DECLARE
            touched text[];
        BEGIN
            IF TG_OP = 'INSERT' THEN
                SELECT array_agg(DISTINCT topic COLLATE "C") INTO touched
                  FROM (SELECT unnest(ARRAY[%3$s]) FROM new_rows) AS t (topic);
            ELSIF TG_OP = 'UPDATE' THEN
                SELECT array_agg(DISTINCT topic COLLATE "C") INTO touched
                  FROM (SELECT unnest(ARRAY[%3$s]) FROM new_rows
                         UNION ALL SELECT unnest(ARRAY[%3$s]) FROM old_rows) AS t (topic);
            ELSIF TG_OP = 'DELETE' THEN
                SELECT array_agg(DISTINCT topic COLLATE "C") INTO touched
                  FROM (SELECT unnest(ARRAY[%3$s]) FROM old_rows) AS t (topic);
            END IF;
            IF touched IS NOT NULL OR TG_OP = 'TRUNCATE' THEN
                PERFORM state.log_change('%1$s', array_remove(touched, NULL));
            END IF;
            RETURN NULL;
        END $log$;

        CREATE OR REPLACE TRIGGER take_counter
            BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON state.%1$s
            EXECUTE FUNCTION state.take_counter();
        CREATE OR REPLACE TRIGGER prepare_row BEFORE INSERT OR UPDATE ON state.%1$s
            FOR EACH ROW EXECUTE FUNCTION state.%2$s();
        CREATE OR REPLACE TRIGGER log_insert AFTER INSERT ON state.%1$s
            REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION state.log_%1$s();
        CREATE OR REPLACE TRIGGER log_update AFTER UPDATE ON state.%1$s
            REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows
            EXECUTE FUNCTION state.log_%1$s();
        CREATE OR REPLACE TRIGGER log_delete AFTER DELETE ON state.%1$s
            REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION state.log_%1$s();
        CREATE OR REPLACE TRIGGER log_truncate AFTER TRUNCATE ON state.%1$s
            EXECUTE FUNCTION state.log_%1$s();
    $template$, served, row_trigger, row_topics);
END $$;
COMMENT ON PROCEDURE state.serve_table IS
    'Puts a table under the counter and the log. `row_trigger` stamps each row with its indexes.';

CREATE FUNCTION api.changes_begin(seen bigint, OUT last_before bigint, OUT first_after bigint)
LANGUAGE plpgsql AS $$
BEGIN
    -- Check first, since state.skip_lost_indexes locks the counter.
    IF (SELECT last_index < seen OR state.counter_has_moved(c) FROM state.counter_row() AS c) THEN
        SELECT g.last_before, g.first_after INTO last_before, first_after
          FROM state.skip_lost_indexes(seen) AS g;
    END IF;
    UPDATE state.index_gaps AS g SET was_used = true
     WHERE seen > g.last_before AND seen < g.first_after;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.changes_begin IS
    'A listener''s first call, with the highest index that it has seen. Gives the gap, if it made one.';

CREATE FUNCTION state.topics_by_table(seen bigint, most_topics integer) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT unnest(CASE WHEN total > most_topics THEN ARRAY[table_name || '/*', table_name]
                           ELSE topics END)
          FROM (SELECT topics, table_name, sum(cardinality(topics)) OVER (PARTITION BY table_name) AS total
                  FROM state.changes, LATERAL (SELECT topics[cardinality(topics)]) AS t (table_name)
                 WHERE index > seen) AS logged);
END $$;
COMMENT ON FUNCTION state.topics_by_table IS
    'The topics after that index, with the wildcard in place of those of a table that has too many.';

CREATE VIEW api.counter AS SELECT last_index FROM state.counter;
COMMENT ON VIEW api.counter IS
    'For the read barrier, which would pay several times as much for the call of a function.';

CREATE FUNCTION api.changes_since(seen bigint)
RETURNS TABLE (index bigint, topic text, gap_after bigint) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    most_topics CONSTANT integer := 100000;
    topics text[] := '{*}';
    has_moved boolean;
BEGIN
    SELECT last_index, state.counter_has_moved(c) INTO index, has_moved
      FROM state.counter AS c ORDER BY last_index DESC LIMIT 1;
    IF has_moved THEN
        PERFORM state.fail(503, 'the database may have been restored');
    END IF;
    RETURN NEXT;
    IF index = seen THEN
        RETURN;
    END IF;

    -- Pruning deletes the oldest first, so the log is complete if it still reaches back to `seen`.
    IF index > seen AND (SELECT max(c.index) FROM state.changes AS c WHERE c.index <= seen) > 0 THEN
        topics := ARRAY(SELECT unnest(c.topics) FROM state.changes AS c
                         WHERE c.index > seen ORDER BY c.index LIMIT most_topics);
    END IF;
    IF cardinality(topics) >= most_topics THEN
        topics := state.topics_by_table(seen, most_topics / 10);
    END IF;
    RETURN QUERY SELECT CASE WHEN strpos(t, '/') = 0 THEN state.table_index(t) END, t, NULL::bigint
                   FROM (SELECT DISTINCT unnest(topics)) AS touched (t);
    IF '*' = ANY (topics) THEN
        RETURN QUERY SELECT first_after, NULL, last_before FROM state.index_gaps ORDER BY first_after;
    END IF;
END $$;
COMMENT ON FUNCTION api.changes_since IS
    'The counter in a first row, then each topic touched after `seen`; ''*'' if it cannot tell. '
    'A topic that is a table comes with that table''s index. With ''*'' come all the gaps, in '
    'order, as rows without a topic: each lies between `gap_after` and `index`.';

CREATE FUNCTION api.index_is_ours(wanted bigint, OUT ours boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    ours := EXISTS (SELECT FROM state.changes WHERE index = wanted)
            OR EXISTS (SELECT FROM state.index_gaps WHERE first_after = wanted);
END $$;
COMMENT ON FUNCTION api.index_is_ours IS
    'Whether a recent write here, or the end of a gap, had exactly this index.';

CREATE FUNCTION api.last_gap_end(OUT index bigint) LANGUAGE plpgsql STABLE AS $$
BEGIN
    index := (SELECT max(first_after) FROM state.index_gaps);
END $$;

CREATE FUNCTION api.changes_prune() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock('state.changes'::regclass::integer, 0) THEN
        DELETE FROM state.changes
         WHERE index < (SELECT index FROM state.changes ORDER BY index DESC OFFSET 10000 LIMIT 1);
    END IF;
END $$;
