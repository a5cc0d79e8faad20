-- Taking in Nomad's records: staging them, and merging them with what is stored.
--
-- Each of Nomad's outputs (a get, a list's stub, the CLI's JSON, an event) holds a different subset
-- of an allocation's members. So the members are divided into parts, and each part is taken from
-- the record of highest rank among those that hold it. The ranks are stored in the column
-- `fidelity`, which makes the result the same in whatever order the records arrive.

CREATE FUNCTION state.alloc_part(member text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN member = ANY (state.stub_members())
         AND member NOT IN ('DesiredTransition', 'JobType', 'JobVersion') THEN 'status'
    WHEN member = 'DesiredTransition' THEN 'transition'
    WHEN member = 'AllocModifyIndex' THEN 'plan_index'
    WHEN member = 'TaskStates' THEN 'tasks'
    WHEN member = 'AllocatedResources' THEN 'resources'
    WHEN member IN ('AllocStates', 'SharedResources', 'SigningKeyID') THEN 'api_only'
    ELSE 'details'
END;
COMMENT ON FUNCTION state.alloc_part IS 'The part that a member of an allocation belongs to.';

CREATE FUNCTION state.record_ranks(document jsonb, stub boolean, cli boolean, exact boolean,
                                   has_job boolean, has_version boolean)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    base numeric := (document->'ModifyIndex')::numeric * 100;
    source integer := 2 * (NOT cli)::integer + (NOT stub)::integer;
    -- Between records of one index, exact times decide first for the parts that hold times. For the
    -- other parts the source does: the API beats the CLI, and a whole record beats a stub.
    by_times numeric := base + 10 * exact::integer + source;
    by_source numeric := base + 10 * source + exact::integer;
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'status', by_times,
        'tasks', CASE WHEN NOT stub OR document ? 'TaskStates' THEN by_times END,
        'transition', CASE WHEN NOT (stub AND cli) THEN by_source END,
        'resources', CASE WHEN NOT stub OR document ? 'AllocatedResources' THEN by_source END,
        'plan_index', CASE WHEN NOT stub THEN by_source END,
        'details', CASE WHEN NOT stub THEN by_source END,
        'api_only', CASE WHEN NOT stub AND NOT cli THEN by_source END,
        'job_kind', CASE WHEN has_version THEN by_source END,
        'job', CASE WHEN has_job THEN by_source END));
END $$;
COMMENT ON FUNCTION state.record_ranks IS
    'The rank of a record in each part that it holds: its ModifyIndex, then two digits for its '
    'fidelity.';

CREATE FUNCTION state.stored_ranks(fidelity jsonb, modify_index bigint)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (fidelity->'status')::numeric >= modify_index * 100::numeric
       OR modify_index >= (SELECT min(first_after) FROM state.index_gaps) THEN
        RETURN fidelity;
    END IF;
    RETURN fidelity || jsonb_build_object('transition', modify_index * 100::numeric + 99,
                                          'plan_index', modify_index * 100::numeric + 99);
END $$;
COMMENT ON FUNCTION state.stored_ranks IS
    'The ranks of a stored allocation. If it was changed here since its import, the parts that a '
    'stop sets rank by the index of that change. An index past a gap cannot be compared with '
    'Nomad''s, so then only the ranks that state.stop_ranks stored count.';

CREATE FUNCTION state.higher_ranks(given jsonb, held jsonb)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(key, value) FROM jsonb_each(given)
             WHERE value > coalesce(held->key, '0'));
END $$;
COMMENT ON FUNCTION state.higher_ranks IS
    'The parts in which `given` outranks `held`; NULL if there are none.';

CREATE FUNCTION state.merge_records(held state.staged_allocs, given state.staged_allocs)
RETURNS state.staged_allocs LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    won jsonb := state.higher_ranks(given.ranks, held.ranks);
BEGIN
    IF won IS NULL THEN
        RETURN held;
    END IF;

    -- A member that belongs to no part of its record is one that allocd does not know. It is taken
    -- together with the part 'status'.
    held.document :=
        (held.document - ARRAY(SELECT member FROM jsonb_object_keys(held.document) AS member
                                WHERE won ? state.alloc_part(member))) ||
        (given.document - ARRAY(SELECT member
                                  FROM jsonb_object_keys(given.document) AS member,
                                       state.alloc_part(member) AS part
                                 WHERE NOT won ? CASE WHEN given.ranks ? part THEN part
                                                      ELSE 'status' END));
    held.ranks := held.ranks || won;
    IF won ? 'job' THEN
        held.job_key := given.job_key;
    END IF;
    IF won ? 'job_kind' THEN
        held.job_version := given.job_version;
    END IF;
    -- The stubs of old releases have no JobType.
    IF given.job_type <> '' AND (won ? 'job_kind' OR coalesce(held.job_type, '') = '') THEN
        held.job_type := given.job_type;
    END IF;
    RETURN held;
END $$;

CREATE AGGREGATE state.merge_all(state.staged_allocs)
    (SFUNC = state.merge_records, STYPE = state.staged_allocs);

CREATE FUNCTION state.merge_with_stored(given state.staged_allocs)
RETURNS state.staged_allocs LANGUAGE plpgsql STABLE AS $$
DECLARE
    held state.staged_allocs;
    merged state.staged_allocs;
BEGIN
    SELECT id, state.stored_ranks(fidelity, modify_index), NULL, job_type, job_version,
           state.whole(allocs)
      INTO held FROM state.allocs WHERE id = given.id;
    IF NOT FOUND THEN
        RETURN given;
    END IF;

    -- An allocation that was stopped here has an index ahead of Nomad's, and its index must not go
    -- back.
    merged := state.merge_records(held, given);
    IF merged.document->'ModifyIndex' < held.document->'ModifyIndex' THEN
        merged.document := merged.document || jsonb_strip_nulls(jsonb_build_object(
            'ModifyIndex', (SELECT last_index FROM state.counter),
            'ModifyTime', greatest(held.document->'ModifyTime', merged.document->'ModifyTime')));
    END IF;
    RETURN merged;
END $$;

CREATE FUNCTION state.alloc_outcome(alloc uuid, ranks jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT CASE WHEN state.is_own(allocs) THEN 'native'
                     WHEN state.higher_ranks(ranks, state.stored_ranks(fidelity, modify_index))
                          IS NULL THEN 'unchanged'
                     ELSE 'updated' END
           FROM state.allocs WHERE id = alloc),
        'added');
END $$;
COMMENT ON FUNCTION state.alloc_outcome IS
    'What merging a record with these ranks would do: see api.ingest_merge.';

-- A deregistration carries the index of the registration that it ends, so it wins a tie.
CREATE FUNCTION state.service_outcome(given state.staged_services) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    held state.services;
BEGIN
    SELECT * INTO held FROM state.services
     WHERE namespace = given.document->>'Namespace' AND id = given.document->>'ID';
    RETURN CASE
        WHEN EXISTS (SELECT FROM state.allocs
                      WHERE id IN (held.alloc_id, (given.document->>'AllocID')::uuid)
                        AND state.is_own(allocs)) THEN 'native'
        WHEN held.id IS NULL THEN 'added'
        WHEN ((given.document->'ModifyIndex')::bigint, given.withdrawn)
             > (held.modify_index, held.withdrawn) THEN 'updated'
        ELSE 'unchanged'
    END;
END $$;

CREATE FUNCTION api.ingest_stage(allocs jsonb, jobs jsonb, services jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.staged_allocs
    SELECT (document->>'ID')::uuid,
           state.record_ranks(document, stub, cli, exact, job_key IS NOT NULL, job_version IS NOT NULL),
           job_key, job_type, job_version, document
      FROM jsonb_to_recordset(allocs) AS (document jsonb, stub boolean, cli boolean, exact boolean,
                                          job_key text, job_type text, job_version bigint);
    INSERT INTO state.staged_jobs
    SELECT * FROM jsonb_populate_recordset(NULL::state.staged_jobs, jobs);
    INSERT INTO state.staged_services
    SELECT * FROM jsonb_populate_recordset(NULL::state.staged_services, services);
END $$;
COMMENT ON FUNCTION api.ingest_stage IS
    'Stages a batch of checked records. The same transaction must go on to api.ingest_merge.';

CREATE FUNCTION state.fold_staged() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    repeated uuid[] := ARRAY(SELECT id FROM state.staged_allocs GROUP BY id HAVING count(*) > 1);
BEGIN
    WITH taken AS (DELETE FROM state.staged_allocs AS s WHERE id = ANY (repeated) RETURNING id, s)
    INSERT INTO state.staged_allocs
    SELECT (merged).* FROM (SELECT state.merge_all(s) AS merged FROM taken GROUP BY id) AS folded;

    WITH taken AS (DELETE FROM state.staged_services RETURNING *)
    INSERT INTO state.staged_services
    SELECT DISTINCT ON (document->>'Namespace', document->>'ID') * FROM taken
     ORDER BY document->>'Namespace', document->>'ID', document->'ModifyIndex' DESC, withdrawn DESC;
END $$;
COMMENT ON FUNCTION state.fold_staged IS 'Leaves one staged row for each allocation and service.';

CREATE FUNCTION state.sift_staged()
RETURNS TABLE (subject text, outcome text, records bigint) LANGUAGE sql AS $$
    WITH allocs AS (
        DELETE FROM state.staged_allocs
         WHERE state.alloc_outcome(id, ranks) IN ('unchanged', 'native')
        RETURNING 'allocs' AS subject, state.alloc_outcome(id, ranks) AS outcome
    ), services AS (
        DELETE FROM state.staged_services AS s
         WHERE state.service_outcome(s) IN ('unchanged', 'native')
        RETURNING 'services', state.service_outcome(s)
    )
    SELECT subject, outcome, count(*) FROM (TABLE allocs UNION ALL TABLE services) AS sifted
     GROUP BY subject, outcome
$$;
COMMENT ON FUNCTION state.sift_staged IS 'Drops and counts the staged rows that change nothing.';

CREATE FUNCTION state.store_staged_allocs() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    copies jsonb := (SELECT jsonb_object_agg(key, state.job_copy(document)) FROM state.staged_jobs);
    maybe_unused bigint[] := ARRAY(
        SELECT (SELECT job_copy FROM state.allocs AS a WHERE a.id = s.id)
          FROM state.staged_allocs AS s
         UNION SELECT value::bigint FROM jsonb_each(copies));
BEGIN
    INSERT INTO state.allocs AS a (job_copy, job_type, job_version, imported, fidelity, document)
    SELECT (copies->m.job_key)::bigint, coalesce(m.job_type, ''), coalesce(m.job_version, 0), true,
           m.ranks, state.complete_alloc(m.document)
      FROM state.staged_allocs AS s, state.merge_with_stored(s) AS m
        ON CONFLICT (id) DO UPDATE
       SET job_copy = coalesce(excluded.job_copy, a.job_copy), job_type = excluded.job_type,
           job_version = excluded.job_version, fidelity = excluded.fidelity,
           document = excluded.document, details = excluded.details,
           task_states = excluded.task_states;

    PERFORM state.complete_jobs(ARRAY(SELECT id FROM state.staged_allocs));
    PERFORM state.drop_unused_copies(maybe_unused);
END $$;

CREATE FUNCTION state.store_staged(namespaces text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.namespaces (name) SELECT unnest(namespaces) ON CONFLICT DO NOTHING;

    UPDATE state.counter SET keeps_indexes = true;
    PERFORM state.record_staged_events();
    PERFORM state.store_staged_allocs();
    INSERT INTO state.services (withdrawn, document) TABLE state.staged_services
        ON CONFLICT (namespace, id) DO UPDATE
       SET withdrawn = excluded.withdrawn, document = excluded.document;
    UPDATE state.counter SET keeps_indexes = false;
END $$;

-- Tables grow many times over within this call, so a query plan that scans one because it looked
-- small would make the call quadratic.
CREATE FUNCTION api.ingest_merge()
RETURNS TABLE (subject text, outcome text, records bigint)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    highest bigint;
    namespaces text[];
BEGIN
    PERFORM state.stage_task_states();
    PERFORM state.fold_staged();
    RETURN QUERY SELECT * FROM state.sift_staged();

    SELECT max(greatest(document->'CreateIndex', document->'ModifyIndex')::bigint),
           array_agg(DISTINCT document->>'Namespace')
      INTO highest, namespaces
      FROM (SELECT document FROM state.staged_allocs
            UNION ALL SELECT document FROM state.staged_services) AS staged;

    -- With nothing new, the counter stays as it is and nobody wakes.
    IF highest IS NOT NULL OR state.staged_events_are_news() THEN
        -- No HTTP request waits for this call, and it may queue behind another long import.
        SET LOCAL lock_timeout = 0;
        PERFORM state.write_index(coalesce(highest, 0));

        -- Sift again, since others may have written before the counter was taken.
        RETURN QUERY SELECT * FROM state.sift_staged();
        RETURN QUERY SELECT 'allocs', state.alloc_outcome(id, ranks), count(*)
                       FROM state.staged_allocs GROUP BY 2;
        RETURN QUERY SELECT 'services', state.service_outcome(s), count(*)
                       FROM state.staged_services AS s GROUP BY 2;
        PERFORM state.store_staged(namespaces);
    END IF;

    DELETE FROM state.staged_allocs;
    DELETE FROM state.staged_task_states;
    DELETE FROM state.staged_jobs;
    DELETE FROM state.staged_services;
END $$;
COMMENT ON FUNCTION api.ingest_merge IS
    'Stores what this transaction staged. Its rows add up to how many allocations and services '
    'were added, updated, unchanged, or native: run by allocd, and so never touched.';

CREATE FUNCTION api.ingest_analyze() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ANALYZE (SKIP_LOCKED) state.allocs, state.job_copies, state.services;
END $$;
