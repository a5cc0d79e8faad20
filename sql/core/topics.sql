-- The topics: what a read can watch, and what a write logs that it has touched (changes.sql).
-- C has the same table in src/base/topic.c, and tests/unit/db/test_topics.c holds the two against
-- each other.
--
-- Each row is one of three kinds:
--   * A whole table. Its name is the table's, and it is logged with every other topic of that table.
--   * A part of a table. `key` is an expression over the table's columns, and the table's triggers
--     log '<name>/<key>' for each row that is written, with both its old and its new values.
--     Where the key is NULL they log nothing. api.mirror_store logs them for mirrored records.
--   * An event that no trigger sees. It has no key, and a function logs it with state.log_topic.
--
-- Each table also has a wildcard, '<table>/*', which stands for all of its topics.

CREATE FUNCTION state.topics() RETURNS TABLE (name text, table_name text, key text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES ('*',                   '*',            NULL), -- anything may have changed

           ('allocs',              'allocs',       NULL),
           ('alloc',               'allocs',       'id'),
           ('allocs/namespace',    'allocs',       'namespace'),
           ('allocs/job',          'allocs',       'job_id'),
           ('allocs/node',         'allocs',       'node_id'),
           ('allocs/assigned',     'allocs',       $key$ -- by the server, so not in a node's report
               CASE WHEN TG_OP = 'DELETE' OR written_index = state.write_index()
                         AND document->'AllocModifyIndex' = to_jsonb(modify_index) THEN node_id END$key$),
           ('collected',           'allocs',       NULL), -- a row left state.collected_allocs, or moved

           ('deployments',           'deployments', NULL), -- only a mirror has these
           ('deployment',            'deployments', 'id'),
           ('deployments/namespace', 'deployments', 'nomad_namespace'),
           ('deployments/job',       'deployments', 'job_id'),

           ('evals',               'evals',        NULL),
           ('eval',                'evals',        'id'),
           ('evals/namespace',     'evals',        'namespace'),
           ('evals/job',           'evals',        'job_id'),
           ('evals/status',        'evals',        'status'),

           ('jobs',                'jobs',         NULL),
           ('job',                 'jobs',         'id'),
           ('jobs/namespace',      'jobs',         'namespace'),

           ('namespaces',          'namespaces',   NULL),
           ('namespace',           'namespaces',   'name'),
           ('namespaces/deleted',  'namespaces',   NULL), -- the archive that a name leads to changed

           ('nodes',               'nodes',        NULL),
           ('node',                'nodes',        'id'),

           ('room',                'room',         NULL), -- a waiting job may be worth planning
           ('history',             'history',      NULL), -- states were pruned or archived

           ('policies',            'policies',     NULL),
           ('policy',              'policies',     'name'),

           ('services',            'services',     NULL),
           ('services/alloc',      'services',     'alloc_id'),
           ('services/name',       'services',     'name'),

           ('signing_keys',        'signing_keys', NULL),
           ('signing_key',         'signing_keys', 'id'),

           ('tokens',              'tokens',       NULL),
           ('token',               'tokens',       'accessor_id'),

           ('variables',           'variables',    NULL),
           ('variable',            'variables',    'namespace || ''/'' || path'),
           ('variables/namespace', 'variables',    'namespace'),

           ('events',              'events',       NULL), -- a mirror has stored some of Nomad's
           ('mirror',              'mirror',       NULL)  -- what api.mirror_state gives has changed
$$;
