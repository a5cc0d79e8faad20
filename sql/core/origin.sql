-- Where a record comes from, and what follows from that. An allocation is one of:
--
--   own       allocd placed it, and one of its agents runs it.    state.is_own
--   imported  `allocd import` read it from Nomad's output.        not own, and not mirrored
--   mirrored  `allocd mirror` copies it from a running Nomad.     it is in state.mirrored_allocs
--
-- A service has the origin of its allocation. The jobs, nodes and evaluations in the tables of those
-- names are always allocd's own, since their triggers schedule. Nomad's are in
-- state.mirrored_records. A mirror has no nodes of its own, so it has no such allocations either.
--
-- All three are served, and kept in history, by the same code. Whatever acts on allocations asks
-- state.is_own first:
--
--   * Only its own are scheduled, counted for a job or a node, handed to an agent, given an
--     identity, marked lost, stopped or purged with their job, or collected.
--   * Only the others are changed by an import or a mirror, and they keep Nomad's indexes. A request
--     to stop an import is recorded in it, and nothing acts on that. A mirror refuses such a request.
--   * Only a mirrored one is deleted when Nomad no longer has it.
--
-- The column `imported` holds the fact. The merge sets it (sql/ingest/merge.sql), the view
-- allocd.allocations shows it, and one trigger in sql/acl/deleted_namespaces.sql must name it.
-- Everything else asks state.is_own, and tests/unit/db/test_origin.c checks that.

-- The planner inlines this, so a query that uses it can use the partial indexes on `NOT imported`.
-- It must stay a single expression in SQL, without STRICT or SET.
CREATE FUNCTION state.is_own(a state.allocs) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN NOT a.imported;

CREATE FUNCTION state.is_mirror() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM state.mirror);

CREATE FUNCTION state.mirrored_job_index(in_namespace text, job text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT create_index FROM state.mirrored_records
             WHERE (kind, id, nomad_namespace) = ('jobs', job, in_namespace));
END $$;
COMMENT ON FUNCTION state.mirrored_job_index IS 'The CreateIndex of a mirrored job, or NULL.';

CREATE FUNCTION api.mirror_state(tokens_seen bigint, OUT address text, OUT region text, OUT lag bigint,
                                 OUT answerer integer, OUT owns_anonymous boolean,
                                 OUT tokens_index bigint, OUT tokens json)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT m.address, m.region, extract(epoch FROM clock_timestamp() - m.contact_at) * 1e9,
           (SELECT pid FROM pg_stat_get_activity(m.answerer) WHERE pid = m.answerer),
           m.has_acls AND EXISTS (SELECT FROM state.policies WHERE name = 'anonymous'),
           state.table_index('tokens'),
           CASE WHEN state.table_index('tokens') <> tokens_seen
                THEN to_json(ARRAY(SELECT encode(secret_digest, 'hex') FROM state.tokens)) END
      INTO address, region, lag, answerer, owns_anonymous, tokens_index, tokens FROM state.mirror AS m;
END $$;
COMMENT ON FUNCTION api.mirror_state IS
    'What a worker must know of the mirror; all NULL unless this database is one. `lag` is the '
    'nanoseconds since the copy was known to be up to date. `answerer` is NULL unless `allocd mirror` '
    'runs. `tokens` has the digests of allocd''s own, if they have changed since `tokens_seen`.';
