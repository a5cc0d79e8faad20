-- Evaluations.

CREATE OR REPLACE FUNCTION state.prepare_eval() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.document := state.stamp(NEW.document, OLD.document, true);
    NEW.id := NEW.document->>'ID';
    NEW.create_index := NEW.document->'CreateIndex';
    NEW.modify_index := NEW.document->'ModifyIndex';
    NEW.namespace := NEW.document->>'Namespace';
    NEW.job_id := NEW.document->>'JobID';
    NEW.status := NEW.document->>'Status';
    RETURN NEW;
END $$;

CALL state.serve_table('evals', 'prepare_eval',
    $$ 'eval/' || id, 'evals/namespace/' || namespace $$);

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
