-- Reading a mirror's jobs, nodes, evaluations and deployments, in Nomad's orders and with its indexes.

CREATE FUNCTION api.mirrored_get(of_table text, in_namespace text, wanted text, part text,
                                 OUT index bigint, OUT namespace text, OUT job text, OUT body text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    r state.mirrored_records;
    related jsonb;
BEGIN
    SELECT * INTO r FROM state.mirrored_records
     WHERE (kind, id) = (of_table, wanted) AND (nomad_namespace <> in_namespace) IS NOT TRUE;
    IF NOT FOUND THEN
        index := state.table_index(of_table);
        RETURN;
    END IF;
    IF part = 'related' THEN
        related := state.related_evals(r.document, r.nomad_namespace, true);
    END IF;
    namespace := r.nomad_namespace;
    job := r.job_id;
    index := CASE WHEN part = 'summary' THEN r.summary_index ELSE (r.document->'ModifyIndex')::bigint END;
    body := CASE WHEN part = 'summary' THEN r.stub->'JobSummary'
                 WHEN related IS NULL THEN r.document
                 ELSE r.document || jsonb_build_object('RelatedEvals', related) END;
END $$;
COMMENT ON FUNCTION api.mirrored_get IS
    'A record, in any namespace for NULL. `part` may ask for a job''s summary, or for an evaluation '
    'with the related ones.';

CREATE FUNCTION api.mirrored_stubs(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
DECLARE
    of_jobs boolean := q.options->>'table' = 'jobs';
    start_namespace text := CASE WHEN of_jobs THEN split_part(q.start, '.', 1) ELSE '' END;
    start_id text := CASE WHEN of_jobs THEN coalesce(substring(q.start FROM '\.(.*)'), '') ELSE q.start END;
    unwanted text[] := CASE WHEN NOT q.options ? 'meta' THEN '{Meta}'::text[] ELSE '{}' END
                    || CASE WHEN NOT q.options ? 'os' THEN '{Attributes}'::text[] END
                    || CASE WHEN NOT q.options ? 'resources'
                            THEN '{NodeResources, ReservedResources}'::text[] END;
BEGIN
    IF NOT of_jobs THEN
        q.prefix := state.as_id_prefix(q.prefix);
    END IF;
    RETURN NEXT state.list_head(state.table_index(q.options->>'table'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, CASE WHEN $2 THEN nomad_namespace || '.' || id ELSE id END,
               CASE WHEN $1.with_records THEN document::text END, (stub - $5)::text
          FROM state.mirrored_records
         WHERE kind = $1.options->>'table' AND state.in_namespaces($1.namespaces, nomad_namespace)
           AND starts_with(job_id, $1.prefix)
           AND ($1.start = '' OR (nomad_namespace, job_id) %s ($3, $4))
         ORDER BY nomad_namespace %2$s, job_id %2$s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q, of_jobs, start_namespace, start_id, unwanted;
END $$;
COMMENT ON FUNCTION api.mirrored_stubs IS 'The list of jobs, or of nodes.';

CREATE FUNCTION api.mirrored_list(q api.listing, r api.list_range) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF q.start <> '' THEN
        PERFORM state.fail(400, 'next_token is not one that this list gives');
    END IF;
    RETURN NEXT state.list_head(state.table_index(q.options->>'table'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, CASE WHEN $2.by_id THEN id ELSE create_index || '.' || id END, NULL::text,
               document::text
          FROM state.mirrored_records
         WHERE kind = $1.options->>'table' AND state.in_namespaces($1.namespaces, nomad_namespace)
           AND CASE WHEN $2.by_id THEN id BETWEEN $2.first_id::text AND $2.last_id::text
                    ELSE (create_index, id) >= ($2.first_index, $2.first_id::text)
                         AND (create_index, id) <= ($2.last_index, $2.last_id::text) END
           AND (NOT $1.options ? 'job' OR job_id = $1.options->>'job')
           AND (NOT $1.options ? 'status' OR document->'Status' = $1.options->'status')
         ORDER BY %s LIMIT $1.most_rows
    $query$, state.range_order(r)) USING q, r;
END $$;
COMMENT ON FUNCTION api.mirrored_list IS 'The list of evaluations, or of deployments.';

CREATE FUNCTION api.mirrored_of_job(of_table text, in_namespace text, job text, with_purged boolean,
                                    only_latest boolean, OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    born bigint := CASE WHEN NOT with_purged THEN state.mirrored_job_index(in_namespace, job) END;
BEGIN
    index := state.table_index(of_table);
    SELECT CASE WHEN only_latest THEN coalesce(min(document::text), 'null')
                ELSE concat('[', string_agg(document::text, ',' ORDER BY status, id), ']') END
      INTO body
      FROM (SELECT id, document, CASE WHEN kind = 'evals' THEN document->>'Status' END AS status
              FROM state.mirrored_records
             WHERE (kind, nomad_namespace, job_id) = (of_table, in_namespace, job)
               AND (create_index < born) IS NOT TRUE
             ORDER BY create_index + 0 DESC LIMIT CASE WHEN only_latest THEN 1 END) AS found;
END $$;
COMMENT ON FUNCTION api.mirrored_of_job IS
    'A job''s evaluations or deployments, perhaps with those of a purged job that had its id.';

CREATE FUNCTION api.mirrored_alloc_namespace(member text, wanted text, OUT index bigint,
                                             OUT namespace text)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    index := state.table_index('allocs');
    namespace := CASE member
        WHEN 'EvalID' THEN (SELECT a.namespace FROM state.allocs AS a WHERE eval_id = wanted LIMIT 1)
        ELSE (SELECT a.namespace FROM state.allocs AS a
               WHERE deployment_id = wanted AND deployment_id <> '' LIMIT 1) END;
END $$;
COMMENT ON FUNCTION api.mirrored_alloc_namespace IS
    'Where the allocations with this EvalID or DeploymentID are; NULL if there are none.';

CREATE FUNCTION api.mirrored_node_allocs(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    ids uuid[];
    newest bigint;
BEGIN
    SELECT array_agg(id ORDER BY desired_status <> 'run' OR state.has_finished(client_status), id),
           max(modify_index)
      INTO ids, newest FROM state.allocs
     WHERE node_id = q.options->>'node' AND state.in_namespaces(q.namespaces, namespace) IS TRUE;
    RETURN NEXT state.list_head(least(newest, greatest(state.table_index('allocs'), 1)));
    RETURN QUERY
    SELECT 0::bigint, NULL::text COLLATE "C", NULL::text,
           (SELECT state.alloc_json(a, (SELECT document FROM state.job_copies WHERE id = a.job_copy))
              FROM state.allocs AS a WHERE a.id = wanted)
      FROM unnest(ids) AS wanted;
END $$;
COMMENT ON FUNCTION api.mirrored_node_allocs IS
    'A node''s allocations, the live ones first. The index is that of the newest.';
