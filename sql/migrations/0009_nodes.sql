-- What the server owes its nodes: word of removals, data for successors, and a way back from a loss.

-- An allocation that was purged or collected, until its node no longer has the files. It outlives
-- history and the node's own record, since the node may be away for any time.
CREATE TABLE state.removals (
    node_id  text COLLATE "C" NOT NULL,
    alloc_id uuid NOT NULL,
    PRIMARY KEY (node_id, alloc_id)
);
INSERT INTO state.removals SELECT node_id, id FROM state.collected_allocs WHERE NOT imported;

-- An allocation that has not yet taken over the data of an earlier one, the source.
CREATE TABLE state.handovers (
    alloc_id  uuid PRIMARY KEY,
    source_id uuid NOT NULL,
    begun     boolean NOT NULL DEFAULT false -- its node has been allowed to start it
);
CREATE INDEX handovers_by_source ON state.handovers (source_id);
INSERT INTO state.handovers
SELECT a.id, previous.id, true
  FROM state.allocs AS a
  JOIN state.job_copies AS j ON j.id = a.job_copy
  JOIN state.allocs AS previous ON previous.id = nullif(a.document->>'PreviousAllocation', '')::uuid
 WHERE NOT a.imported AND a.client_status = 'pending'
   AND jsonb_path_exists(j.document, '$.TaskGroups[*] ? (@.Name == $name).EphemeralDisk
                                      ? (@.Migrate == true || @.Sticky == true)',
                         jsonb_build_object('name', a.task_group));

-- An allocation that is lost, and that its node gets back if it returns.
CREATE TABLE state.losses (
    alloc_id      uuid PRIMARY KEY,
    node_id       text COLLATE "C" NOT NULL,
    slot          text COLLATE "C" NOT NULL, -- see state.slot
    create_index  bigint NOT NULL,
    client_status text NOT NULL,             -- before the loss
    was_wanted    boolean NOT NULL           -- its desired status was `run`
);
CREATE INDEX losses_by_node ON state.losses (node_id);
CREATE INDEX losses_by_slot ON state.losses USING hash (slot);

-- One TTL after the node's last late heartbeat.
ALTER TABLE state.heartbeats ADD unsteady_until timestamptz NOT NULL DEFAULT '-infinity';
