-- Storing and dropping what a mirror copies. Allocations and services go through the merge
-- (sql/ingest/), and the other records into state.mirrored_records.

CREATE FUNCTION api.mirror_holdings(of_table text)
RETURNS TABLE (namespace text, id text, modify_index bigint, detail bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF of_table = 'allocs' THEN
        RETURN QUERY
        SELECT split_part(a.namespace, '~', 1) COLLATE "default", a.id::text, a.modify_index,
               CASE WHEN a.job_copy IS NULL THEN -1 ELSE a.job_version END
          FROM state.allocs AS a JOIN state.mirrored_allocs AS m ON m.id = a.id;
    ELSIF of_table = 'services' THEN
        RETURN QUERY
        SELECT split_part(s.namespace, '~', 1) COLLATE "default", s.id COLLATE "default",
               s.modify_index, 0::bigint
          FROM state.services AS s JOIN state.mirrored_allocs AS m ON m.id = s.alloc_id;
    ELSE
        RETURN QUERY
        SELECT r.nomad_namespace COLLATE "default", r.id COLLATE "default", r.modify_index,
               r.summary_index
          FROM state.mirrored_records AS r WHERE r.kind = of_table;
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_holdings IS
    'Each mirrored record of a table, for comparing with Nomad''s list. `detail` is the index of a '
    'job''s summary, or the version of an allocation''s job: -1 if that is missing.';

CREATE FUNCTION api.mirror_adopt(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.mirrored_allocs SELECT unnest(ids) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION api.mirror_adopt IS
    'Marks allocations, and so their services, as Nomad''s: they go when Nomad no longer has them.';

CREATE FUNCTION api.mirror_jobless(ids uuid[]) RETURNS TABLE (id uuid) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT wanted FROM unnest(ids) AS wanted
     WHERE NOT EXISTS (SELECT FROM state.allocs AS a WHERE a.id = wanted AND job_copy IS NOT NULL OFFSET 0);
END $$;
COMMENT ON FUNCTION api.mirror_jobless IS 'Those of the allocations that are not stored with a job.';

CREATE TYPE api.mirrored_record AS (
    namespace     text COLLATE "C",
    id            text COLLATE "C",
    job_id        text,
    create_index  bigint,
    modify_index  bigint,
    summary_index bigint,
    stub          jsonb,
    document      jsonb
);

CREATE FUNCTION api.mirror_drop_allocs(ids uuid[], at_index bigint DEFAULT NULL, OUT taken integer)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    bytes bigint := 0;
BEGIN
    taken := 0;
    WHILE taken < least(cardinality(ids), state.step_rows()) AND bytes < state.step_bytes() LOOP
        taken := taken + 1;
        bytes := bytes + coalesce((SELECT state.alloc_bytes(document, details, task_states)
                                     FROM state.allocs WHERE id = ids[taken]), 0);
    END LOOP;
    PERFORM state.begin_step();
    IF at_index IS NOT NULL THEN
        PERFORM state.announce_deletions(ids[:taken], at_index);
    END IF;
    DELETE FROM state.allocs WHERE id = ANY (ids[:taken]) AND NOT state.is_own(allocs);
    DELETE FROM state.services WHERE alloc_id = ANY (ids[:taken]);
    DELETE FROM state.mirrored_allocs WHERE id = ANY (ids[:taken]);
END $$;
COMMENT ON FUNCTION api.mirror_drop_allocs IS
    'Deletes as many of the first allocations as a step has room for, and tells how many of `ids` '
    'it has `taken`. The event stream tells of them at that index.';

CREATE FUNCTION api.mirror_drop_services(records jsonb) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM state.begin_step();
    DELETE FROM state.services AS s
     USING jsonb_populate_recordset(NULL::api.mirrored_record, records) AS r,
           unnest(r.namespace || ARRAY(SELECT archive FROM state.deleted_namespaces
                                        WHERE name = r.namespace)) AS place
     WHERE s.namespace = place AND s.id = r.id;
END $$;
COMMENT ON FUNCTION api.mirror_drop_services IS 'Deletes a step''s worth of services.';

CREATE FUNCTION state.keep_job_version(job jsonb, replaces boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.mirrored_job_versions AS v
           (nomad_namespace, job_id, create_index, version, job_index, document)
    VALUES (job->>'Namespace', job->>'ID', (job->'CreateIndex')::bigint, (job->'Version')::bigint,
            (job->'JobModifyIndex')::bigint, job)
        ON CONFLICT (nomad_namespace, job_id, create_index, version) DO UPDATE
       SET document = job, replaced_at = NULL WHERE replaces;
END $$;

CREATE FUNCTION api.mirror_keep_versions(jobs jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.keep_job_version(value, false) FROM jsonb_array_elements(jobs);
END $$;
COMMENT ON FUNCTION api.mirror_keep_versions IS 'Keeps the versions that events have shown.';

CREATE FUNCTION api.mirror_job_at(in_namespace text, job text, at_index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    body := (SELECT document FROM state.mirrored_job_versions
              WHERE (nomad_namespace, job_id) = (in_namespace, job) AND job_index <= at_index
              ORDER BY create_index DESC, version DESC LIMIT 1);
END $$;
COMMENT ON FUNCTION api.mirror_job_at IS 'The newest version that the job had at that index, or NULL.';

CREATE FUNCTION state.note_present_version(r api.mirrored_record) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.mirrored_job_versions SET replaced_at = now()
     WHERE (nomad_namespace, job_id) = (r.namespace, r.id) AND (replaced_at IS NULL) IS TRUE;
    IF r.document IS NOT NULL THEN
        PERFORM state.keep_job_version(r.document, true);
    END IF;
END $$;

CREATE FUNCTION state.topics_of_record(kind text, r api.mirrored_record) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE kind
    WHEN 'jobs' THEN ARRAY['job/' || (r).id, 'jobs/namespace/' || (r).namespace]
    WHEN 'nodes' THEN ARRAY['node/' || (r).id]
    ELSE ARRAY[left(kind, -1) || '/' || (r).id, kind || '/namespace/' || (r).namespace,
               kind || '/job/' || (r).job_id] END;

CREATE FUNCTION api.mirror_store(of_table text, records jsonb, are_present boolean)
RETURNS TABLE (namespace text, outdated_id text) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    r api.mirrored_record;
    topics text[] := '{}';
BEGIN
    FOR r IN SELECT * FROM jsonb_populate_recordset(NULL::api.mirrored_record, records) LOOP
        IF of_table = 'jobs' AND (r.document IS NOT NULL OR r.stub IS NULL) THEN
            PERFORM state.note_present_version(r);
        END IF;

        IF r.document IS NOT NULL THEN
            INSERT INTO state.mirrored_records AS m
            VALUES (of_table, r.namespace, r.id, r.job_id, r.create_index, r.modify_index,
                    r.summary_index, r.stub, r.document)
                ON CONFLICT (kind, id, nomad_namespace) DO UPDATE
               SET (create_index, modify_index, summary_index, stub, document)
                   = (r.create_index, r.modify_index, r.summary_index, r.stub, r.document)
             WHERE (are_present OR r.modify_index >= m.modify_index)
               AND (m.stub, m.document) IS DISTINCT FROM (r.stub, r.document);
        ELSIF r.stub IS NULL THEN
            DELETE FROM state.mirrored_records
             WHERE (kind, id, nomad_namespace) = (of_table, r.id, r.namespace)
            RETURNING job_id INTO r.job_id;
        ELSIF EXISTS (SELECT FROM state.mirrored_records
                       WHERE (kind, id, nomad_namespace) = (of_table, r.id, r.namespace)
                         AND modify_index = r.modify_index) THEN
            UPDATE state.mirrored_records SET stub = r.stub, summary_index = r.summary_index
             WHERE (kind, id, nomad_namespace) = (of_table, r.id, r.namespace) AND stub <> r.stub;
        ELSE
            RETURN QUERY VALUES (r.namespace COLLATE "default", r.id COLLATE "default");
            CONTINUE;
        END IF;
        IF FOUND THEN
            topics := topics || state.topics_of_record(of_table, r);
        END IF;
    END LOOP;

    -- Only the mirror writes these rows, so it may take the counter after them.
    IF topics <> '{}' THEN
        PERFORM state.begin_step();
        PERFORM state.log_change(of_table, ARRAY(SELECT DISTINCT unnest(topics)));
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_store IS
    'Stores a step''s worth of records, in order. One with neither stub nor document is deleted. One '
    'with a stub alone is given back, unless the stored document fits it. Unless they `are_present` '
    'in Nomad now, none replaces a newer one.';

CREATE FUNCTION state.prune_job_versions(cutoff timestamptz, OUT deleted integer) LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM state.mirrored_job_versions
     WHERE ctid = ANY (ARRAY(SELECT ctid FROM state.mirrored_job_versions WHERE replaced_at < cutoff
                              LIMIT state.prune_batch() FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS deleted = ROW_COUNT;
END $$;
