-- Making and dropping the partitions of every table in `state` that is partitioned by time.
--
-- Workers make each partition shortly before it is needed, and a writer that finds none makes it
-- itself. There is no default partition, so attaching one scans nothing and conflicts with no
-- reader or writer.
--
-- Retention hides the rows before state.history_horizon at once (retention.sql). They leave the
-- disk later, with their partition.

CREATE FUNCTION state.partitioned_tables() RETURNS TABLE (parent regclass, key name)
LANGUAGE sql STABLE AS $$
    SELECT c.oid::regclass, a.attname
      FROM pg_partitioned_table AS p JOIN pg_class AS c ON c.oid = p.partrelid
      JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum = p.partattrs[0]
     WHERE c.relnamespace = 'state'::regnamespace AND p.partstrat = 'r'
       AND a.atttypid = 'timestamptz'::regtype
$$;

CREATE FUNCTION state.list_partitions(of_table regclass) RETURNS void
LANGUAGE plpgsql SET DateStyle = ISO AS $$
BEGIN
    WITH attached AS (
        SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name,
               tstzrange(coalesce(bounds[1], '-infinity')::timestamptz,
                         coalesce(bounds[2], 'infinity')::timestamptz) AS during
          FROM pg_inherits AS i JOIN pg_class AS c ON c.oid = i.inhrelid,
               regexp_match(pg_get_expr(c.relpartbound, c.oid),
                            $re$FROM \((?:'(.*)'|MINVALUE)\) TO \((?:'(.*)'|MAXVALUE)\)$re$) AS bounds
         WHERE i.inhparent = of_table AND bounds IS NOT NULL
    ), forgotten AS (
        DELETE FROM state.partitions
         WHERE parent = of_table AND name NOT IN (SELECT name FROM attached)
    )
    INSERT INTO state.partitions (name, parent, during) SELECT name, of_table, during FROM attached
        ON CONFLICT (name) DO UPDATE SET parent = excluded.parent, during = excluded.during
     WHERE (partitions.parent, partitions.during) <> (excluded.parent, excluded.during);
END $$;
COMMENT ON FUNCTION state.list_partitions IS 'Brings state.partitions into line with the catalog.';

CREATE FUNCTION state.make_partition(of_table regclass, moment timestamptz) RETURNS void
LANGUAGE plpgsql SET DateStyle = ISO SET TimeZone = UTC AS $$
DECLARE
    span interval := (SELECT partition_span FROM state.history_horizon);
    since timestamptz := date_trunc('second', moment);
    until timestamptz;
    partition text;
BEGIN
    EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', of_table);
    PERFORM state.list_partitions(of_table);
    IF EXISTS (SELECT FROM state.partitions WHERE parent = of_table AND during @> moment) THEN
        RETURN;
    END IF;

    -- It adjoins the partition before it, unless that ended long ago. The first has no beginning.
    SELECT coalesce(max(upper(during)) FILTER (WHERE upper(during) BETWEEN since - span / 2 AND moment),
                    CASE WHEN count(*) = 0 THEN '-infinity' ELSE since END),
           least(min(lower(during)) FILTER (WHERE lower(during) > moment), since + span)
      INTO since, until FROM state.partitions WHERE parent = of_table;
    SELECT format('state.%I', relname || to_char(until, '"_to_"YYYYMMDD_HH24MISS')) INTO partition
      FROM pg_class WHERE oid = of_table;
    -- An administrator may have detached a partition of that name, to keep it.
    WHILE to_regclass(partition) IS NOT NULL LOOP
        partition := partition || '_';
    END LOOP;

    EXECUTE format('CREATE TABLE %1$s (LIKE %2$s INCLUDING ALL EXCLUDING IDENTITY EXCLUDING INDEXES);
                    ALTER TABLE %1$s OWNER TO %3$s;
                    ALTER TABLE %2$s ATTACH PARTITION %1$s FOR VALUES FROM (%4$L) TO (%5$L)',
                   partition, of_table, (SELECT relowner::regrole FROM pg_class WHERE oid = of_table),
                   since, until);
    PERFORM state.list_partitions(of_table);
END $$;

CREATE FUNCTION state.has_partition(of_table regclass, moment timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM state.partitions
                    WHERE parent = of_table AND during @> moment AND to_regclass(name) IS NOT NULL);
END $$;

CREATE FUNCTION state.ensure_partition(of_table regclass, moment timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT state.has_partition(of_table, moment) THEN
        PERFORM state.make_partition(of_table, moment);
    END IF;
    RETURN moment;
END $$;
COMMENT ON FUNCTION state.ensure_partition IS
    'Gives `moment` back, once the table can take rows of that time. A writer calls it before its '
    'INSERT, since a table cannot get a partition while a statement uses it.';

CREATE FUNCTION state.partition_span(retention interval) RETURNS interval LANGUAGE sql STABLE AS $$
    SELECT date_trunc('second', extract(epoch FROM greatest(
               interval '1 minute',
               least(retention / 8, greatest(interval '168 hours', (now() - min(lower(during))) / 4))))
               * interval '1 second')
      FROM state.partitions WHERE isfinite(lower(during))
$$;
COMMENT ON FUNCTION state.partition_span IS
    'An eighth of the retention. Under a long retention, partitions start at a week and grow with '
    'the age of the database, so that their number grows only with its logarithm.';

CREATE FUNCTION state.drop_partition(expired state.partitions) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LOCK ONLY %s; LOCK %s NOWAIT; DROP TABLE %2$s', expired.parent, expired.name);
    DELETE FROM state.partitions WHERE name = expired.name;
    RETURN true;
EXCEPTION WHEN lock_not_available OR dependent_objects_still_exist THEN
    RETURN false;
END $$;

CREATE FUNCTION state.sweep_partition(wide state.partitions, key name, before timestamptz)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    reached timestamptz;
BEGIN
    EXECUTE format('WITH swept AS (
                        DELETE FROM %1$s
                         WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s WHERE %2$I >= $1 AND %2$I < $2
                                                  ORDER BY %2$I LIMIT 1000))
                        RETURNING %2$I)
                    SELECT max(%2$I) FROM swept', wide.name, key)
       INTO reached USING wide.swept_to, before;
    UPDATE state.partitions SET swept_to = reached WHERE name = wide.name AND reached IS NOT NULL;
    RETURN reached IS NOT NULL;
END $$;
COMMENT ON FUNCTION state.sweep_partition IS
    'Deletes a batch of a partition''s oldest rows, and tells whether there were any.';

CREATE FUNCTION state.tend_partitions(of_table regclass, key name) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    horizon state.history_horizon := (SELECT h FROM state.history_horizon AS h);
    soon timestamptz := now() + least(horizon.partition_span / 2, interval '1 hour');
    overdue timestamptz := horizon.recorded_at - 2 * horizon.partition_span;
    may_drop boolean := true;
    part state.partitions;
BEGIN
    IF NOT state.has_partition(of_table, soon) THEN
        PERFORM state.make_partition(of_table, soon);
        RETURN true;
    END IF;

    FOR part IN SELECT * FROM state.partitions
                 WHERE parent = of_table AND lower(during) < horizon.recorded_at
                   AND to_regclass(name) IS NOT NULL ORDER BY during
    LOOP
        IF may_drop AND upper(part.during) <= horizon.recorded_at THEN
            IF state.drop_partition(part) THEN
                RETURN true;
            END IF;
            may_drop := false;
        END IF;
        -- It is too wide to wait for, as after an upgrade or a cut in retention, or always in use.
        IF lower(part.during) < overdue AND state.sweep_partition(part, key, overdue) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
COMMENT ON FUNCTION state.tend_partitions IS
    'Makes, drops or sweeps one partition, and tells whether it did. What it cannot lock within '
    '50 ms is left for the next call.';

CREATE FUNCTION api.partitions_tend(OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    each_table record;
BEGIN
    more := false;
    IF pg_try_advisory_xact_lock('state.alloc_history'::regclass::integer, 0) THEN
        FOR each_table IN SELECT * FROM state.partitioned_tables() LOOP
            more := state.tend_partitions(each_table.parent, each_table.key);
            EXIT WHEN more;
        END LOOP;
    END IF;
    PERFORM state.commit_upkeep_locally();
END $$;
COMMENT ON FUNCTION api.partitions_tend IS
    'One step of the upkeep of partitions. Call it in a transaction of its own, since a drop locks '
    'the table until commit, and again while `more`.';

DO $$
BEGIN
    PERFORM state.list_partitions(parent) FROM state.partitioned_tables();
    PERFORM state.ensure_partition(parent, now()) FROM state.partitioned_tables();
END $$;
