-- Evaluations.

CREATE OR REPLACE FUNCTION state.prepare_eval() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF state.is_stamped(NEW.document, NEW.modify_index, OLD.modify_index) IS NOT TRUE THEN
        NEW.document := state.stamp(NEW.document, OLD.document, true);
    END IF;
    NEW.id := NEW.document->>'ID';
    NEW.create_index := NEW.document->'CreateIndex';
    NEW.modify_index := NEW.document->'ModifyIndex';
    NEW.namespace := NEW.document->>'Namespace';
    NEW.job_id := NEW.document->>'JobID';
    NEW.status := NEW.document->>'Status';
    NEW.modify_time := coalesce(NEW.document->'ModifyTime', '0');
    NEW.wait_until := state.parse_time(NEW.document->>'WaitUntil');
    RETURN NEW;
END $$;

CALL state.serve_table('evals', 'prepare_eval',
    $$ 'eval/' || id, 'evals/namespace/' || namespace, 'evals/job/' || job_id,
       'evals/status/' || status $$);

CREATE FUNCTION api.eval_get(eval_id uuid, in_namespace text,
                             OUT index bigint, OUT written_index bigint,
                             OUT missing_index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    missing_index := state.table_index('evals');
    SELECT e.modify_index, e.modify_index, e.document INTO index, written_index, body
      FROM state.evals AS e
     WHERE e.id = eval_id AND e.namespace = in_namespace;
END $$;

CREATE FUNCTION api.eval_list(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
DECLARE
    start_index bigint := coalesce(substring(q.start FROM '^(\d{1,18})\.'), '0');
BEGIN
    RETURN NEXT state.list_head(state.table_index('evals'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, (create_index || '.' || id) COLLATE "C", NULL::text, document::text
          FROM state.evals
         WHERE state.in_namespaces($1.namespaces, namespace) AND state.id_starts_with(id, $1.prefix)
           AND (NOT $1.options ? 'job' OR job_id = $1.options->>'job')
           AND (NOT $1.options ? 'status' OR status = $1.options->>'status')
           AND ($1.start = '' OR create_index %1$s $2
                AND (create_index, id::text COLLATE "C") %1$s ($2, substring($1.start FROM '\.(.*)')))
         ORDER BY create_index %2$s, id %2$s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q, start_index;
END $$;
