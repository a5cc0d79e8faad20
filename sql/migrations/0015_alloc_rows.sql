-- An allocation's large members leave its document for columns of their own, so that a write which
-- does not change them neither decompresses nor compresses them.

DROP INDEX state.allocs_by_namespace, state.allocs_by_namespace_name, state.allocs_in_order,
           state.allocs_by_job, state.allocs_by_node, state.allocs_by_task_group,
           state.allocs_by_deployment, state.allocs_by_eval, state.allocs_by_client_status,
           state.allocs_by_desired_status, state.allocs_by_modify_index, state.allocs_by_create_time,
           state.allocs_by_modify_time, state.allocs_by_job_copy, state.allocs_unfinished;

ALTER TABLE state.allocs
    ALTER stub_digest DROP EXPRESSION,
    ALTER task_states DROP NOT NULL,                 -- NULL if the allocation has no such member
    ADD details jsonb COMPRESSION lz4 NOT NULL DEFAULT '{}'; -- see state.detail_members

-- No query is planned by these, and sorting them would be most of the work of ANALYZE.
ALTER TABLE state.allocs
    ALTER document SET STATISTICS 0, ALTER details SET STATISTICS 0,
    ALTER task_states SET STATISTICS 0, ALTER stub SET STATISTICS 0,
    ALTER fidelity SET STATISTICS 0, ALTER ports SET STATISTICS 0;

-- By default autovacuum waits for a fifth of the table. With a million rows that is 800 MB of dead
-- ones, and too few pages are marked visible for a page of a list to be read from its index alone.
ALTER TABLE state.allocs
    SET (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_insert_scale_factor = 0.05);

-- What only lists of live allocations and the scheduler need goes. Every column is kept in the row,
-- since the low target is there only to have all of them compressed.
ALTER TABLE state.collected_allocs
    DROP stub, DROP cpu, DROP memory_mb, DROP ports,
    ALTER task_states DROP NOT NULL,
    ADD details jsonb COMPRESSION lz4 NOT NULL DEFAULT '{}',
    ALTER document SET STATISTICS 0, ALTER details SET STATISTICS 0,
    ALTER task_states SET STATISTICS 0, ALTER fidelity SET STATISTICS 0,
    SET (toast_tuple_target = 128);
DO $$
DECLARE
    each_column name;
BEGIN
    FOR each_column IN SELECT attname FROM pg_attribute
                        WHERE attrelid = 'state.collected_allocs'::regclass AND attlen = -1
                          AND NOT attisdropped LOOP
        EXECUTE format('ALTER TABLE state.collected_allocs ALTER %I SET STORAGE MAIN', each_column);
    END LOOP;
END $$;

ALTER TABLE state.allocs DISABLE TRIGGER USER;
DO $$
DECLARE
    part text;
BEGIN
    FOREACH part IN ARRAY '{allocs, collected_allocs}'::text[] LOOP
        EXECUTE format($query$
            UPDATE state.%I
               SET task_states = (document->'TaskStates')::text,
                   details = (SELECT coalesce(jsonb_object_agg(key, value), '{}')
                                FROM jsonb_each(document) WHERE key = ANY ($1)),
                   document = document - $1 - 'TaskStates'
        $query$, part)
        USING '{AllocatedResources, Metrics, Resources, SharedResources, TaskResources}'::text[];
    END LOOP;
END $$;
ALTER TABLE state.allocs ENABLE TRIGGER USER;

CREATE INDEX allocs_in_order ON state.allocs (create_index, id);
CREATE INDEX allocs_by_namespace ON state.allocs (namespace, create_index, id) INCLUDE (stub_digest);
CREATE INDEX allocs_by_job ON state.allocs (job_id, create_index, id);
CREATE INDEX allocs_by_node ON state.allocs (node_id, modify_index);
CREATE INDEX allocs_by_modify_index ON state.allocs (modify_index);
CREATE INDEX allocs_by_modify_time ON state.allocs (modify_time);

-- These hold many equal keys. Before it splits a page, PostgreSQL sorts the page's entries to look
-- for dead ones in a few pages of the table. Rows this wide yield few, so it soon does so again, and
-- a deduplicated page has three times as many entries to sort.
CREATE INDEX allocs_by_namespace_name ON state.allocs (split_part(namespace, '~', 1))
    WITH (deduplicate_items = off);
CREATE INDEX allocs_by_task_group ON state.allocs (task_group) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_eval ON state.allocs (eval_id) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_client_status ON state.allocs (client_status) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_desired_status ON state.allocs (desired_status) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_create_time ON state.allocs (create_time) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_job_copy ON state.allocs (job_copy) WITH (deduplicate_items = off);
CREATE INDEX allocs_by_deployment ON state.allocs (deployment_id) WITH (deduplicate_items = off)
    WHERE deployment_id <> '';
CREATE INDEX allocs_unfinished ON state.allocs (node_id, create_index) WITH (deduplicate_items = off)
    WHERE NOT imported AND client_status NOT IN ('complete', 'failed', 'lost');

-- An empty table is left alone, since plans made for one that is known to be empty are slow once it
-- fills.
DO $$
BEGIN
    IF EXISTS (SELECT FROM state.allocs) THEN
        ANALYZE state.allocs;
    END IF;
END $$;
