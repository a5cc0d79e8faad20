-- A counter that serves its waiters in order and stays quick under a long snapshot, and less work
-- for each stop. See sql/core/counter.sql.

-- These exist only to be locked. Unlike a table, a view is never locked by a vacuum; unlike an
-- advisory lock, it cannot be taken by a role that may only read.
CREATE VIEW state.counter_queue AS SELECT;
CREATE VIEW state.step_queue AS SELECT;

-- With the index in the key, the newest version of a row is found without passing the older ones.
ALTER TABLE state.counter DROP CONSTRAINT counter_pkey, ADD PRIMARY KEY (last_index);
ALTER TABLE state.table_indexes DROP CONSTRAINT table_indexes_pkey, ADD PRIMARY KEY (name, last_index);

ALTER TABLE state.changes ALTER topics SET COMPRESSION lz4;

-- Few rows have a slot.
ALTER TABLE state.audit DROP CONSTRAINT audit_ring_slot_key;
CREATE UNIQUE INDEX audit_by_ring_slot ON state.audit (ring_slot) WHERE ring_slot IS NOT NULL;

-- What a stop's evaluation tells of the job, so that a stop need not read a job of any size.
ALTER TABLE state.job_copies
    ADD priority     jsonb GENERATED ALWAYS AS (document->'Priority') STORED,
    ADD modify_index jsonb GENERATED ALWAYS AS (document->'ModifyIndex') STORED;
