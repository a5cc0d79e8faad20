-- Analyzing small tables as they grow, so that cached query plans fit their size.
--
-- A session keeps a query plan until its table is analyzed, which autovacuum does at most once a
-- minute. Until then, a plan that was made for an empty table scans all that a burst of writes has
-- added.

CREATE FUNCTION api.analyze_grown(OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    grown regclass;
    known real;
BEGIN
    -- Larger tables take long to analyze, and are left to autovacuum.
    SELECT oid, reltuples INTO grown, known FROM pg_class
     WHERE relnamespace = 'state'::regnamespace AND relkind = 'r'
       AND pg_stat_get_live_tuples(oid) BETWEEN 2 * reltuples + 200 AND 30000
     ORDER BY random() LIMIT 1;
    IF FOUND THEN
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', grown);
        PERFORM state.commit_upkeep_locally();
    END IF;
    more := EXISTS (SELECT FROM pg_class WHERE oid = grown AND reltuples <> known);
END $$;
COMMENT ON FUNCTION api.analyze_grown IS
    'Analyzes one small table that has doubled. `more` is false if there is none, or it was locked.';
