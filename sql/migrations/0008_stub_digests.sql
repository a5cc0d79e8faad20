-- A digest of each allocation's stub, by which a worker knows the stubs that it has already. It is
-- in the index of a list's order, so that a worker can copy that without reading the table.

ALTER TABLE state.allocs ADD stub_digest bigint NOT NULL
    GENERATED ALWAYS AS (hashtextextended(stub || task_states, written_index)) STORED;
DROP INDEX state.allocs_by_namespace;
CREATE INDEX allocs_by_namespace ON state.allocs (namespace, create_index, id) INCLUDE (stub_digest);

-- The columns keep the order of state.allocs, with collected_at last.
ALTER TABLE state.collected_allocs RENAME collected_at TO was_collected_at;
ALTER TABLE state.collected_allocs ADD stub_digest bigint, ADD collected_at timestamptz;
UPDATE state.collected_allocs
   SET stub_digest = hashtextextended(stub || task_states, written_index),
       collected_at = was_collected_at;
ALTER TABLE state.collected_allocs
    DROP was_collected_at, ALTER stub_digest SET NOT NULL, ALTER collected_at SET NOT NULL;
CREATE INDEX collected_by_age ON state.collected_allocs (collected_at);
