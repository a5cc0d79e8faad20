-- The steps of an import or of a mirror's merge (src/ingest/merge.c). Each call parses its records
-- and works out its writes before it takes the counter, and takes it only if there are any.
--
-- Tables grow many times over between these calls, so a query plan that scans one because it looked
-- small would make an import quadratic. Hence the settings.

-- The concatenations decompress.
CREATE FUNCTION state.alloc_bytes(document jsonb, details jsonb, task_states text) RETURNS bigint
LANGUAGE sql STABLE
RETURN pg_column_size(document || '{}')::bigint + pg_column_size(details || '{}')
       + coalesce(octet_length(task_states), 0);

CREATE FUNCTION state.is_passed_over(r api.incoming_alloc, fidelity jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (r).has_tasks AND (r).index < div((fidelity->'tasks')::numeric, 100);
COMMENT ON FUNCTION state.is_passed_over IS
    'Whether the record has older task states than the stored ones. Its events may still be news.';

CREATE FUNCTION api.ingest_compare(heads jsonb)
RETURNS TABLE (is_native boolean, may_be_news boolean, stored_bytes bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.is_own, a.outranks IS NOT FALSE OR a.is_passed_over,
           CASE WHEN a.outranks THEN state.alloc_bytes(a.document, a.details, a.task_states) END
      FROM jsonb_populate_recordset(NULL::api.incoming_alloc, heads) AS r
      LEFT JOIN LATERAL (
               SELECT state.is_own(allocs), state.is_passed_over(r, fidelity), document, details,
                      task_states,
                      state.higher_ranks(state.record_ranks(r), state.stored_ranks(fidelity, modify_index))
                      IS NOT NULL AS outranks
                 FROM state.allocs WHERE id = r.id OFFSET 0) AS a ON true;
END $$;
COMMENT ON FUNCTION api.ingest_compare IS
    'A row for each record, in order, from its head alone: whether it is worth sending, and the size '
    'of the allocation that it would change.';

CREATE FUNCTION state.begin_ingest_step(above bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    -- No HTTP request waits for this call.
    SET LOCAL lock_timeout = 0;
    RETURN state.begin_step(above);
END $$;

CREATE FUNCTION state.make_namespaces(names text[], OUT made boolean) LANGUAGE plpgsql AS $$
DECLARE
    lacking text[] := ARRAY(SELECT DISTINCT wanted FROM unnest(names) AS wanted
                             WHERE NOT EXISTS (SELECT FROM state.namespaces WHERE name = wanted OFFSET 0));
    moving text := (SELECT name FROM state.deleted_namespaces
                     WHERE name = ANY (lacking) AND is_moving LIMIT 1);
BEGIN
    made := moving IS NULL;
    IF NOT made THEN
        PERFORM api.namespace_clear(moving);
    ELSIF lacking <> '{}' THEN
        INSERT INTO state.namespaces (name) SELECT unnest(lacking);
    END IF;
END $$;
COMMENT ON FUNCTION state.make_namespaces IS
    'Makes those that are missing. If a deleted namesake of one is still being archived, it spends '
    'the step on that instead. The caller holds the counter.';

-- Allocations

CREATE TYPE api.alloc_write AS (
    outcome      text,    -- as api.ingest_allocs counts it; the rest is for 'added' and 'updated'
    id           uuid,
    ranks        jsonb,
    job          text,    -- NULL to keep the stored one, or to have none
    job_type     text,
    job_version  bigint,
    document     jsonb,
    details      jsonb,   -- NULL to keep the stored ones
    sets_tasks   boolean,
    task_states  text,
    is_behind    boolean, -- its ModifyIndex is below the stored one
    is_regrouped boolean  -- it keeps its job, and has another TaskGroup
);

CREATE FUNCTION state.write_over(given api.ranked_alloc, held api.ranked_alloc)
RETURNS api.alloc_write LANGUAGE plpgsql STABLE AS $$
DECLARE
    won jsonb := state.higher_ranks(given.ranks, held.ranks);
    merged api.ranked_alloc;
    write api.alloc_write;
BEGIN
    IF won IS NULL THEN
        write.outcome := 'unchanged';
        RETURN write;
    END IF;

    merged := state.take_parts(held, given, won);
    write := ROW('updated', given.id, merged.ranks, merged.job, merged.job_type, merged.job_version,
                 merged.document, nullif(state.complete_alloc(merged.details), held.details),
                 won ? 'tasks', merged.task_states::text,
                 merged.document->'ModifyIndex' < held.document->'ModifyIndex',
                 NOT won ? 'job'
                 AND merged.document->'TaskGroup' IS DISTINCT FROM held.document->'TaskGroup');
    IF write.is_behind THEN
        write.document := write.document || jsonb_strip_nulls(jsonb_build_object(
            'ModifyTime', greatest(held.document->'ModifyTime', merged.document->'ModifyTime')));
    END IF;
    RETURN write;
END $$;

CREATE FUNCTION state.alloc_writes(given api.ranked_alloc[]) RETURNS api.alloc_write[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN a.is_own IS NULL
                    THEN ROW('added', g.id, g.ranks, g.job, coalesce(g.job_type, ''),
                             coalesce(g.job_version, 0), g.document, state.complete_alloc(g.details),
                             true, g.task_states::text, false, false)::api.alloc_write
                    WHEN a.is_own
                    THEN jsonb_populate_record(NULL::api.alloc_write, '{"outcome": "native"}')
                    ELSE state.write_over(g, ROW(g.id, state.stored_ranks(a.fidelity, a.modify_index),
                                                 NULL, a.job_type, a.job_version, a.document, a.details,
                                                 NULL)::api.ranked_alloc) END
          FROM unnest(given) AS g
          LEFT JOIN LATERAL (SELECT state.is_own(allocs), fidelity, modify_index, job_type, job_version,
                                    document, details
                               FROM state.allocs WHERE id = g.id OFFSET 0) AS a ON true);
END $$;

CREATE FUNCTION state.passing_records(records api.incoming_alloc[]) RETURNS jsonb[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT r.document || jsonb_build_object('TaskStates', r.task_states)
          FROM unnest(records) AS r
          LEFT JOIN LATERAL (SELECT state.is_own(allocs), fidelity FROM state.allocs
                              WHERE id = r.id OFFSET 0) AS a ON true
         WHERE r.has_tasks AND a.is_own IS NOT TRUE
           AND (NOT r.is_alone OR state.is_passed_over(r, a.fidelity))
         ORDER BY r.id, state.record_ranks(r)->'tasks');
END $$;
COMMENT ON FUNCTION state.passing_records IS
    'The records whose task events storing the merge would not record, oldest first.';

CREATE FUNCTION state.row_versions(ids uuid[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT xmin FROM state.allocs WHERE id = wanted) FROM unnest(ids) AS wanted);
END $$;
COMMENT ON FUNCTION state.row_versions IS 'Changes when one of these allocations is written.';

CREATE TYPE api.job_write AS (document jsonb, allocs uuid[]);

CREATE FUNCTION state.job_writes(writes api.alloc_write[], jobs jsonb) RETURNS api.job_write[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    used record;
    job jsonb;
    result api.job_write[] := '{}';
BEGIN
    FOR used IN SELECT w.job, array_agg(w.id) AS ids,
                       array_agg(coalesce(w.document->>'TaskGroup', '')) AS groups
                  FROM unnest(writes) AS w WHERE w.job IS NOT NULL GROUP BY w.job
    LOOP
        job := state.complete_job(jobs->used.job);
        result := result || ARRAY(
            SELECT ROW(state.with_group(job, lacking), array_agg(id))::api.job_write
              FROM (SELECT id, CASE WHEN NOT state.has_group(job, name) THEN name END AS lacking
                      FROM unnest(used.ids, used.groups) AS a (id, name)) AS checked
             GROUP BY lacking);
    END LOOP;
    RETURN result;
END $$;
COMMENT ON FUNCTION state.job_writes IS 'Each completed job, with the allocations that get it.';

CREATE FUNCTION state.store_allocs(writes api.alloc_write[], jobs api.job_write[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    index bigint := state.write_index();
    copies jsonb := (SELECT jsonb_object_agg(alloc, copy)
                       FROM unnest(jobs) AS j, state.job_copy(j.document) AS copy,
                            unnest(j.allocs) AS alloc);
    updated uuid[] := ARRAY(SELECT id FROM unnest(writes) WHERE outcome = 'updated');
    replaced bigint[];
BEGIN
    IF cardinality(updated) < cardinality(writes) THEN
        INSERT INTO state.allocs (modify_index, written_index, job_copy, job_type, job_version, imported,
                                  fidelity, document, details, task_states)
        SELECT (document->'ModifyIndex')::bigint, index, (copies->id::text)::bigint, job_type,
               job_version, true, ranks, document, details, task_states
          FROM unnest(writes) WHERE outcome = 'added';
    END IF;
    IF updated = '{}' THEN
        RETURN;
    END IF;

    -- An allocation that was stopped here has an index ahead of Nomad's, and its index must not go
    -- back.
    replaced := ARRAY(SELECT DISTINCT job_copy FROM state.allocs
                       WHERE id = ANY (updated) AND job_copy <> (copies->id::text)::bigint);
    UPDATE state.allocs AS a
       SET written_index = index, job_copy = coalesce((copies->w.id::text)::bigint, a.job_copy),
           job_type = w.job_type, job_version = w.job_version, fidelity = w.ranks,
           document = CASE WHEN w.is_behind THEN w.document || jsonb_build_object('ModifyIndex', index)
                           ELSE w.document END,
           details = coalesce(w.details, a.details),
           task_states = CASE WHEN w.sets_tasks AND w.task_states IS DISTINCT FROM a.task_states
                              THEN w.task_states ELSE a.task_states END
      FROM unnest(writes) AS w
     WHERE a.id = ANY (updated) AND a.id = w.id;
    PERFORM state.complete_jobs(ARRAY(SELECT id FROM unnest(writes) WHERE is_regrouped));
    PERFORM state.drop_unused_copies(replaced);
END $$;
COMMENT ON FUNCTION state.store_allocs IS 'The caller holds the counter, and has set keeps_indexes.';

CREATE FUNCTION api.ingest_allocs(records jsonb, jobs jsonb, above bigint)
RETURNS TABLE (outcome text, total bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    incoming api.incoming_alloc[] :=
        ARRAY(SELECT r FROM jsonb_populate_recordset(NULL::api.incoming_alloc, records) AS r);
    given api.ranked_alloc[] := ARRAY(
        SELECT state.ranked(r) FROM unnest(incoming) AS r WHERE r.is_alone
         UNION ALL
        SELECT state.merge_all(state.ranked(r) ORDER BY r.index DESC, place)
          FROM generate_subscripts(incoming, 1) AS place, unnest(incoming[place:place]) AS r
         WHERE NOT r.is_alone GROUP BY r.id);
    ids uuid[] := ARRAY(SELECT id FROM unnest(given));
    versions text := state.row_versions(ids);
    writes api.alloc_write[] := state.alloc_writes(given);
    job_writes api.job_write[] := state.job_writes(writes, jobs);
    passing jsonb[] := state.passing_records(incoming);
BEGIN
    IF EXISTS (SELECT FROM unnest(writes) AS w WHERE w.id IS NOT NULL) OR state.has_new_events(passing) THEN
        PERFORM state.begin_ingest_step(above);
        IF versions <> state.row_versions(ids) THEN
            writes := state.alloc_writes(given);
            job_writes := state.job_writes(writes, jobs);
            passing := state.passing_records(incoming);
        END IF;
        IF NOT state.make_namespaces(ARRAY(SELECT w.document->>'Namespace' FROM unnest(writes) AS w
                                            WHERE w.id IS NOT NULL)) THEN
            RETURN;
        END IF;

        PERFORM state.keep_indexes(true);
        PERFORM state.record_passing_events(passing);
        PERFORM state.store_allocs(writes, job_writes);
        PERFORM state.keep_indexes(false);
    END IF;
    RETURN QUERY SELECT w.outcome, count(*) FROM unnest(writes) AS w GROUP BY 1;
END $$;
COMMENT ON FUNCTION api.ingest_allocs IS
    'Merges a step''s worth of records, whose `jobs` are given by key, and lifts the counter past '
    '`above`. It counts the allocations that were added, updated, unchanged, or native: run by '
    'allocd, and so never touched. If it gives no rows, call it again.';

-- Services

CREATE TYPE api.incoming_service AS (withdrawn boolean, document jsonb);

-- A deregistration carries the index of the registration that it ends, so it wins a tie.
CREATE FUNCTION state.service_outcome(given api.incoming_service) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    held record;
BEGIN
    SELECT alloc_id, modify_index, withdrawn INTO held FROM state.services
     WHERE namespace = given.document->>'Namespace' AND id = given.document->>'ID';
    RETURN CASE
        WHEN EXISTS (SELECT FROM state.allocs
                      WHERE id IN (held.alloc_id, (given.document->>'AllocID')::uuid)
                        AND state.is_own(allocs)) THEN 'native'
        WHEN held.alloc_id IS NULL THEN 'added'
        WHEN ((given.document->'ModifyIndex')::bigint, given.withdrawn)
             > (held.modify_index, held.withdrawn) THEN 'updated'
        ELSE 'unchanged'
    END;
END $$;

CREATE FUNCTION api.ingest_services(records jsonb, above bigint)
RETURNS TABLE (outcome text, total bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    given api.incoming_service[] :=
        ARRAY(SELECT s FROM jsonb_populate_recordset(NULL::api.incoming_service, records) AS s);
    outcomes text[];
    news api.incoming_service[];
BEGIN
    IF EXISTS (SELECT FROM unnest(given) AS s WHERE state.service_outcome(s) IN ('added', 'updated')) THEN
        PERFORM state.begin_ingest_step(above);
        SELECT array_agg(o), array_agg(s) FILTER (WHERE o IN ('added', 'updated')) INTO outcomes, news
          FROM unnest(given) AS s, state.service_outcome(s) AS o;
        IF NOT state.make_namespaces(ARRAY(SELECT document->>'Namespace' FROM unnest(news))) THEN
            RETURN;
        END IF;

        PERFORM state.keep_indexes(true);
        INSERT INTO state.services (withdrawn, document) SELECT * FROM unnest(news)
            ON CONFLICT (namespace, id) DO UPDATE
           SET withdrawn = excluded.withdrawn, document = excluded.document;
        PERFORM state.keep_indexes(false);
    ELSE
        outcomes := ARRAY(SELECT state.service_outcome(s) FROM unnest(given) AS s);
    END IF;
    RETURN QUERY SELECT o, count(*) FROM unnest(outcomes) AS o GROUP BY o;
END $$;
COMMENT ON FUNCTION api.ingest_services IS
    'As api.ingest_allocs, for one record each of a step''s worth of services.';

CREATE FUNCTION api.ingest_analyze() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ANALYZE (SKIP_LOCKED) state.allocs, state.job_variants, state.services;
END $$;
