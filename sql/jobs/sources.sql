-- The file that a job was last submitted from, which Nomad calls its submission.

CREATE FUNCTION state.keep_source(job jsonb, source jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF source IS NULL THEN
        RETURN;
    END IF;
    DELETE FROM state.job_sources WHERE namespace = job->>'Namespace' AND job_id = job->>'ID';
    INSERT INTO state.job_sources SELECT job->>'Namespace', job->>'ID', source WHERE source <> 'null';
END $$;
COMMENT ON FUNCTION state.keep_source IS
    'Stores the source of a job''s new version. For SQL''s NULL the earlier source stays; '
    'JSON null deletes it.';

CREATE FUNCTION api.job_source(in_namespace text, wanted text, version bigint,
                               OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    job state.jobs;
BEGIN
    SELECT * INTO job FROM state.jobs WHERE namespace = in_namespace AND id = wanted;
    index := coalesce(job.modify_index, state.table_index('jobs'));
    IF version < (job.document->'Version')::bigint THEN
        PERFORM state.fail(400, 'allocd does not support job versions');
    END IF;
    SELECT s.document || jsonb_build_object('Namespace', s.namespace, 'JobID', s.job_id,
                                            'JobModifyIndex', job.document->'JobModifyIndex',
                                            'Version', version)
      INTO body
      FROM state.job_sources AS s
     WHERE s.namespace = job.namespace AND s.job_id = job.id
       AND version = (job.document->'Version')::bigint;
END $$;

CREATE FUNCTION state.job_bytes(in_namespace text, wanted text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT pg_column_size(document) FROM state.jobs
                      WHERE namespace = in_namespace AND id = wanted), 0)
           + coalesce((SELECT pg_column_size(document) FROM state.job_sources
                        WHERE namespace = in_namespace AND job_id = wanted), 0);
END $$;
COMMENT ON FUNCTION state.job_bytes IS 'The room that a job and its source take on disk.';
