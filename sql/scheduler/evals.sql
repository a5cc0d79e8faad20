-- Evaluations: the trigger that derives a row's columns from its document, and reading them.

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

CALL state.serve_table('evals', 'prepare_eval');

CREATE FUNCTION state.eval_stub(eval jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (SELECT jsonb_object_agg(key, coalesce(eval->key, value))
          FROM jsonb_each('{"BlockedEval": "", "CreateIndex": 0, "CreateTime": 0, "DeploymentID": "",
                            "ID": "", "JobID": "", "ModifyIndex": 0, "ModifyTime": 0, "Namespace": "",
                            "NextEval": "", "NodeID": "", "PreviousEval": "", "Priority": 0,
                            "Status": "", "StatusDescription": "", "TriggeredBy": "", "Type": "",
                            "WaitUntil": null}'));

CREATE FUNCTION state.related_evals(origin jsonb, in_namespace text, is_mirrored boolean)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    most CONSTANT integer := 250;
    reached jsonb[] := ARRAY[origin];
    seen text[] := ARRAY[origin->>'ID'];
    place integer := 1;
    link text;
BEGIN
    WHILE place <= cardinality(reached) AND cardinality(reached) <= most LOOP
        FOREACH link IN ARRAY ARRAY[reached[place]->>'PreviousEval', reached[place]->>'NextEval',
                                    reached[place]->>'BlockedEval'] LOOP
            CONTINUE WHEN coalesce(link, '') = '' OR link = ANY (seen);
            seen := seen || link;
            reached := reached || ARRAY(
                SELECT state.eval_stub(document) FROM state.evals
                 WHERE NOT is_mirrored AND id = link::uuid AND namespace = in_namespace
                 UNION ALL
                SELECT state.eval_stub(document) FROM state.mirrored_records
                 WHERE is_mirrored AND (kind, id, nomad_namespace) = ('evals', link, in_namespace));
        END LOOP;
        place := place + 1;
    END LOOP;
    RETURN to_jsonb(nullif(reached[2:most + 1], '{}'));
END $$;
COMMENT ON FUNCTION state.related_evals IS
    'Stubs of the evaluations that its links lead to, step by step, nearest first. NULL for none.';

CREATE FUNCTION api.eval_get(eval_id uuid, in_namespace text, with_related boolean,
                             OUT index bigint, OUT written_index bigint,
                             OUT missing_index bigint, OUT job text, OUT body text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    eval state.evals;
    related jsonb;
BEGIN
    missing_index := state.table_index('evals');
    SELECT * INTO eval FROM state.evals WHERE id = eval_id AND namespace = in_namespace;
    IF FOUND AND with_related THEN
        related := state.related_evals(eval.document, eval.namespace, false);
    END IF;
    index := eval.modify_index;
    written_index := eval.modify_index;
    job := eval.job_id;
    body := CASE WHEN related IS NULL THEN eval.document
                 ELSE eval.document || jsonb_build_object('RelatedEvals', related) END;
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
