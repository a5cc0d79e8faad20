-- Where a record comes from, and what follows from that. An allocation is one of:
--
--   own       allocd placed it, and one of its agents runs it.    state.is_own
--   imported  `allocd import` read it from Nomad's output.        not own, and not state.is_mirror
--   mirrored  `allocd mirror` copies it from a running Nomad.     not own, and state.is_mirror
--
-- A service has the origin of its allocation. Jobs and nodes are always allocd's own. A mirror has
-- no nodes, so it has no allocations of its own either.
--
-- All three are served, and kept in history, by the same code. Whatever acts on allocations asks
-- state.is_own first:
--
--   * Only its own are scheduled, counted for a job or a node, handed to an agent, given an
--     identity, marked lost, stopped or purged with their job, or collected.
--   * Only the others are changed by an import or a mirror, and they keep Nomad's indexes. A request
--     to stop one is recorded in it, and nothing acts on that.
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

CREATE FUNCTION api.mirror_state(OUT address text, OUT cursor bigint, OUT lag bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT m.address, m.cursor, extract(epoch FROM clock_timestamp() - m.contact_at) * 1e9
      INTO address, cursor, lag FROM state.mirror AS m;
END $$;
COMMENT ON FUNCTION api.mirror_state IS
    'The mirrored Nomad''s address, the index of its last event that is stored, and the nanoseconds '
    'since the copy was known to be up to date. All are NULL unless this database is a mirror.';
