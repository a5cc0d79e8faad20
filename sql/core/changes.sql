-- The write counter and the log of changes. Triggers apply both to every table that the API
-- serves, so no write can skip them, whoever makes it.
--
-- Each write takes its index from the counter, which stays locked until commit, so indexes follow
-- the order of commits. The log holds the topics (topics.sql) that each index touched.
--
-- A restore or a promotion may lose writes whose indexes clients still hold, and a copied data
-- directory looks just like a restart. So after any of these the counter skips every index that
-- lost writes could have had, and records the gap. A client that comes with an index in a gap has
-- seen something that is no longer so. Where nothing was lost, no client has such an index.

CREATE FUNCTION state.counter_has_moved(counter state.counter) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT counter.server_started_at IS DISTINCT FROM pg_postmaster_start_time()
        OR counter.file_path IS DISTINCT FROM pg_relation_filepath('state.counter')
$$;
COMMENT ON FUNCTION state.counter_has_moved IS
    'Whether the counter was last used before the server restarted, or in another copy of the '
    'database. Writes may then have been lost.';

-- The counter jumps to the clock in microseconds. No database makes a write each microsecond, so
-- that is ahead of every index that was lost, and it stays below 2^53 until the year 2255. If an
-- import has lifted the counter past the clock, it jumps by the microseconds since the last write.
CREATE FUNCTION state.skip_lost_indexes(seen bigint, OUT gap state.index_gaps)
LANGUAGE plpgsql AS $$
DECLARE
    least_gap CONSTANT bigint := 100000; -- agents notice a gap by this: docs/developing/node-protocol.md
    history_ids regclass := pg_get_serial_sequence('state.alloc_history', 'id');
    counter state.counter;
BEGIN
    SELECT * INTO STRICT counter FROM state.counter FOR UPDATE;
    IF counter.last_index >= seen AND NOT state.counter_has_moved(counter) THEN
        RETURN;
    END IF;

    INSERT INTO state.index_gaps
    VALUES (counter.last_index, greatest(
        state.now_ns() / 1000,
        counter.last_index + extract(epoch FROM clock_timestamp() - counter.taken_at) * 1e6,
        greatest(counter.last_index, seen) + least_gap))
    RETURNING * INTO gap;
    UPDATE state.counter
       SET last_index = gap.first_after, taken_by = NULL, taken_at = clock_timestamp(),
           skipped = skipped + gap.first_after - gap.last_before,
           server_started_at = pg_postmaster_start_time(),
           file_path = pg_relation_filepath('state.counter');
    INSERT INTO state.changes VALUES (gap.first_after, '{*}');
    PERFORM pg_notify('allocd', '');

    -- An open event stream holds the id of a row of history as its cursor, so the ids that were
    -- lost must not be used again either.
    PERFORM setval(history_ids, greatest(nextval(history_ids), gap.first_after));
END $$;
COMMENT ON FUNCTION state.skip_lost_indexes IS
    'Makes a gap if the counter has moved, or is below an index that the caller has `seen`.';

CREATE OR REPLACE FUNCTION state.take_indexes(count integer, above bigint DEFAULT 0,
                                              OUT first bigint)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.counter AS c
       SET last_index = greatest(last_index, above) + count,
           skipped = greatest(last_index, above) - greatest(last_index - skipped, above),
           taken_by = pg_current_xact_id(), taken_at = now(), keeps_indexes = false
     WHERE NOT state.counter_has_moved(c)
    RETURNING last_index - count + 1 INTO first;
    IF NOT FOUND THEN
        PERFORM state.skip_lost_indexes(0);
        first := state.take_indexes(count, above);
    END IF;
    PERFORM pg_notify('allocd', '');
END $$;
COMMENT ON FUNCTION state.take_indexes IS
    'Takes `count` new indexes, for requests that share a transaction, and gives the first. The '
    'last becomes the transaction''s own.';

CREATE OR REPLACE FUNCTION state.write_index(above bigint DEFAULT 0)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    taken bigint := (SELECT last_index FROM state.counter
                      WHERE taken_by = pg_current_xact_id() AND taken_at = now());
BEGIN
    IF taken IS NULL OR taken <= above THEN
        taken := state.take_indexes(1, above);
    END IF;
    RETURN taken;
END $$;
COMMENT ON FUNCTION state.write_index IS
    'This transaction''s index, lifted past `above`. The first call locks the counter until '
    'commit, so a writer that calls it before it reads decides on state that cannot change.';

CREATE FUNCTION state.stop_ranks(index bigint) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('transition', rank, 'plan_index', rank)
      FROM (SELECT (index - skipped) * 100::numeric + 99 FROM state.counter) AS stop (rank)
$$;
COMMENT ON FUNCTION state.stop_ranks IS
    'The ranks (see state.record_ranks) that a stop at this index gives an imported allocation. '
    'Nomad''s indexes have no gaps, so the stop ranks by the index that it would have had without '
    'ours.';

CREATE FUNCTION state.commit_upkeep_locally() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'local', true) FROM state.counter
     WHERE taken_by IS DISTINCT FROM pg_current_xact_id();
END $$;
COMMENT ON FUNCTION state.commit_upkeep_locally IS
    'Call it last in a transaction. Unless the transaction took the counter, its commit then does '
    'not wait for a synchronous standby.';

CREATE OR REPLACE FUNCTION state.is_stamped(document jsonb, modify_index bigint, previous bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN modify_index > coalesce(previous, 0) AND modify_index = (document->'ModifyIndex')::bigint;
COMMENT ON FUNCTION state.is_stamped IS
    'Whether the writer has already put a new index in both the document and the column, as one '
    'does that gives each row an index of its own. The row trigger then leaves the document alone.';

CREATE OR REPLACE FUNCTION state.stamp(document jsonb, previous jsonb, with_times boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    counter state.counter := (SELECT c FROM state.counter AS c);
    moment bigint := state.now_ns();
    stamps jsonb;
BEGIN
    IF counter.keeps_indexes THEN
        RETURN document;
    END IF;
    stamps := jsonb_build_object(
        'CreateIndex', coalesce(previous->'CreateIndex', to_jsonb(counter.last_index)),
        'ModifyIndex', counter.last_index);
    IF with_times THEN
        stamps := stamps || jsonb_build_object(
            'CreateTime', coalesce(previous->'CreateTime', to_jsonb(moment)), 'ModifyTime', moment);
    END IF;
    RETURN document || stamps;
END $$;
COMMENT ON FUNCTION state.stamp IS
    'For a row trigger: the document with this write''s indexes, and perhaps its times. `previous` '
    'is the stored one, or NULL for a new row. An import sets keeps_indexes, to keep Nomad''s.';

CREATE OR REPLACE FUNCTION state.stamp_columns() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.modify_index := state.write_index();
    NEW.create_index := coalesce(OLD.create_index, NEW.modify_index);
    RETURN NEW;
END $$;
COMMENT ON FUNCTION state.stamp_columns IS
    'The row trigger of a table that keeps its indexes in columns only.';

-- A statement trigger. It takes the counter before the statement locks any row, so that all writers
-- lock in the same order.
CREATE OR REPLACE FUNCTION state.take_counter() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.write_index();
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION state.log_change(table_name text, topics text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    index bigint := state.write_index();
BEGIN
    INSERT INTO state.changes
    VALUES (index, CASE WHEN cardinality(topics) < 2000 THEN topics || table_name ELSE '{*}' END);
    UPDATE state.table_indexes SET last_index = index WHERE name = table_name AND last_index <> index;
END $$;
COMMENT ON FUNCTION state.log_change IS
    'Logs topics by their full names, and their table. From 2000 on, it logs ''*'' in their place.';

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
            touched text[] := CASE TG_OP WHEN 'TRUNCATE' THEN ARRAY['*'] END;
        BEGIN
            IF TG_OP IN ('INSERT', 'UPDATE') THEN
                touched := ARRAY(SELECT unnest(ARRAY[%3$s]) FROM new_rows LIMIT 2000);
            END IF;
            IF TG_OP IN ('UPDATE', 'DELETE') THEN
                touched := touched || ARRAY(SELECT unnest(ARRAY[%3$s]) FROM old_rows LIMIT 2000);
            END IF;
            IF touched <> '{}' THEN
                PERFORM state.log_change('%1$s', touched);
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

CREATE OR REPLACE FUNCTION state.table_index(table_name text)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT last_index FROM state.table_indexes WHERE name = table_name);
END $$;
COMMENT ON FUNCTION state.table_index IS 'The index of the last write to a table.';

CREATE FUNCTION api.changes_begin(seen bigint, OUT last_before bigint, OUT first_after bigint)
LANGUAGE plpgsql AS $$
BEGIN
    -- Check first, since state.skip_lost_indexes locks the counter.
    IF (SELECT last_index < seen OR state.counter_has_moved(c) FROM state.counter AS c) THEN
        SELECT g.last_before, g.first_after INTO last_before, first_after
          FROM state.skip_lost_indexes(seen) AS g;
    END IF;
    UPDATE state.index_gaps AS g SET was_used = true
     WHERE seen > g.last_before AND seen < g.first_after;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.changes_begin IS
    'A listener''s first call, with the highest index that it has seen. Gives the gap, if it made one.';

CREATE FUNCTION api.changes_since(seen bigint)
RETURNS TABLE (index bigint, topic text, gap_after bigint) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    most_topics CONSTANT integer := 20000;
    topics text[] := '{*}';
    has_moved boolean;
BEGIN
    SELECT last_index, state.counter_has_moved(c) INTO index, has_moved FROM state.counter AS c;
    IF has_moved THEN
        PERFORM state.fail(503, 'the database may have been restored');
    END IF;
    RETURN NEXT;
    IF index = seen THEN
        RETURN;
    END IF;

    -- Pruning deletes the oldest first, so the log is complete if it still reaches back to `seen`.
    IF index > seen AND (SELECT min(c.index) FROM state.changes AS c) <= seen THEN
        topics := ARRAY(SELECT unnest(c.topics) FROM state.changes AS c
                         WHERE c.index > seen ORDER BY c.index LIMIT most_topics);
    END IF;
    IF cardinality(topics) >= most_topics THEN
        topics := '{*}';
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
