-- The write counter. Each write takes its index from it, and holds it until commit, so indexes
-- follow the order of commits. Triggers take it for every table that the API serves (changes.sql),
-- so no write can skip it, whoever makes it.
--
-- Writers wait for it at a lock on state.counter_queue, which PostgreSQL grants in order of arrival.
-- Waiters for the row itself would race each other after every commit.
--
-- An open snapshot, such as pg_dump's, keeps every later version of the row. So the row's key is
-- its index, and whatever runs often reads it from the top of that key, and meets no old version.
--
-- A restore or a promotion may lose writes whose indexes clients still hold, and a copied data
-- directory looks just like a restart. So after any of these the counter skips every index that
-- lost writes could have had, and records the gap. A client that comes with an index in a gap has
-- seen something that is no longer so. Where nothing was lost, no client has such an index.

CREATE FUNCTION state.counter_row(OUT counter state.counter) LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    SELECT * INTO counter FROM state.counter ORDER BY last_index DESC LIMIT 1;
END $$;

CREATE FUNCTION state.last_index() RETURNS bigint LANGUAGE sql STABLE
RETURN (state.counter_row()).last_index;
COMMENT ON FUNCTION state.last_index IS 'The index of the last write that the caller can see.';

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
    LOCK state.counter_queue IN SHARE UPDATE EXCLUSIVE MODE;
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
    PERFORM set_config('allocd.write_index', '', true);
    INSERT INTO state.changes VALUES (gap.first_after, '{*}');
    PERFORM pg_notify('allocd', '');

    -- An open event stream holds the id of a row of history as its cursor, so the ids that were
    -- lost must not be used again either.
    PERFORM setval(history_ids, greatest(nextval(history_ids), gap.first_after));
END $$;
COMMENT ON FUNCTION state.skip_lost_indexes IS
    'Makes a gap if the counter has moved, or is below an index that the caller has `seen`.';

-- Row triggers ask for these two, so they are kept in settings that end with the transaction.
-- Anybody can forge a setting, so state.take_counter sets them from the row before each statement.

CREATE FUNCTION state.held_index() RETURNS bigint LANGUAGE sql VOLATILE
RETURN nullif(current_setting('allocd.write_index', true), '')::bigint;
COMMENT ON FUNCTION state.held_index IS 'This transaction''s index; NULL unless it holds the counter.';

CREATE FUNCTION state.keeps_indexes() RETURNS boolean LANGUAGE sql VOLATILE
RETURN coalesce(current_setting('allocd.keeps_indexes', true) = 'true', false);
COMMENT ON FUNCTION state.keeps_indexes IS 'For a row trigger: what state.keep_indexes has set.';

CREATE FUNCTION state.take_indexes(count integer, above bigint DEFAULT 0, OUT first bigint)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    LOCK state.counter_queue IN SHARE UPDATE EXCLUSIVE MODE;
    UPDATE state.counter AS c
       SET last_index = greatest(last_index, above) + count,
           skipped = greatest(last_index, above) - greatest(last_index - skipped, above),
           taken_by = pg_current_xact_id(), taken_at = now(), keeps_indexes = false
     WHERE last_index = (SELECT max(last_index) FROM state.counter)
       AND NOT state.counter_has_moved(c)
    RETURNING last_index - count + 1 INTO first;
    IF NOT FOUND THEN
        PERFORM state.skip_lost_indexes(0);
        first := state.take_indexes(count, above);
    END IF;
    PERFORM set_config('allocd.write_index', (first + count - 1)::text, true), pg_notify('allocd', '');
END $$;
COMMENT ON FUNCTION state.take_indexes IS
    'Takes `count` new indexes, for requests that share a transaction, and gives the first. The '
    'last becomes the transaction''s own.';

CREATE FUNCTION state.write_index(above bigint DEFAULT 0) RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN state.held_index() > above THEN state.held_index()
            ELSE state.take_indexes(1, above) END;
COMMENT ON FUNCTION state.write_index IS
    'This transaction''s index, lifted past `above`. The first call locks the counter until '
    'commit, so a writer that calls it before it reads decides on state that cannot change.';

CREATE FUNCTION state.keep_indexes(keep boolean) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    held bigint := state.write_index();
BEGIN
    UPDATE state.counter SET keeps_indexes = keep WHERE last_index = held;
END $$;
COMMENT ON FUNCTION state.keep_indexes IS
    'Sets whether the records of this transaction''s next statements keep the indexes and times that '
    'they come with, as an import keeps Nomad''s. Takes the counter.';

CREATE FUNCTION state.confirm_index() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    counter state.counter;
    unused text;
BEGIN
    IF state.held_index() IS NOT NULL THEN
        counter := state.counter_row();
    END IF;
    IF counter.taken_by = pg_current_xact_id() AND counter.taken_at = now() THEN
        unused := set_config('allocd.write_index', counter.last_index::text, true);
        unused := set_config('allocd.keeps_indexes', counter.keeps_indexes::text, true);
        RETURN counter.last_index;
    END IF;
    unused := set_config('allocd.keeps_indexes', 'false', true);
    RETURN state.take_indexes(1);
END $$;
COMMENT ON FUNCTION state.confirm_index IS
    'As state.write_index, but it believes the counter''s row and not the session''s settings.';

-- A statement trigger. It takes the counter before the statement locks any row, so that all writers
-- lock in the same order.
CREATE FUNCTION state.take_counter() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    unused bigint := state.confirm_index();
BEGIN
    RETURN NULL;
END $$;

CREATE FUNCTION state.stop_ranks(index bigint, skipped bigint) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('transition', (index - skipped) * 100::numeric + 99,
                          'plan_index', (index - skipped) * 100::numeric + 99);
COMMENT ON FUNCTION state.stop_ranks IS
    'The ranks (see state.record_ranks) that a stop at this index gives an imported allocation. '
    'Nomad''s indexes have no gaps, so the stop ranks by the index that it would have had without '
    'the counter''s `skipped`.';

CREATE FUNCTION state.commit_upkeep_locally() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (state.counter_row()).taken_by IS DISTINCT FROM pg_current_xact_id() THEN
        PERFORM set_config('synchronous_commit', 'local', true);
    END IF;
END $$;
COMMENT ON FUNCTION state.commit_upkeep_locally IS
    'Call it last in a transaction. Unless the transaction took the counter, its commit then does '
    'not wait for a synchronous standby.';

CREATE FUNCTION state.is_stamped(document jsonb, modify_index bigint, previous bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN modify_index > coalesce(previous, 0) AND modify_index = (document->'ModifyIndex')::bigint;
COMMENT ON FUNCTION state.is_stamped IS
    'Whether the writer has already put a new index in both the document and the column, as one '
    'does that gives each row an index of its own. The row trigger then leaves the document alone.';

CREATE FUNCTION state.stamp(document jsonb, previous jsonb, with_times boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    index jsonb;
    moment jsonb;
BEGIN
    IF state.keeps_indexes() THEN
        RETURN document;
    END IF;
    index := to_jsonb(state.held_index());
    IF NOT with_times THEN
        RETURN document || jsonb_build_object(
            'CreateIndex', coalesce(previous->'CreateIndex', index), 'ModifyIndex', index);
    END IF;
    moment := to_jsonb(state.now_ns());
    RETURN document || jsonb_build_object(
        'CreateIndex', coalesce(previous->'CreateIndex', index), 'ModifyIndex', index,
        'CreateTime', coalesce(previous->'CreateTime', moment), 'ModifyTime', moment);
END $$;
COMMENT ON FUNCTION state.stamp IS
    'For a row trigger: the document with this write''s indexes, and perhaps its times. `previous` '
    'is the stored one, or NULL for a new row.';

CREATE FUNCTION state.stamp_columns() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.modify_index := state.write_index();
    NEW.create_index := coalesce(OLD.create_index, NEW.modify_index);
    RETURN NEW;
END $$;
COMMENT ON FUNCTION state.stamp_columns IS
    'The row trigger of a table that keeps its indexes in columns only.';
