-- Losing a node's allocations and giving them back go in steps, and an agent is told what has
-- changed in its list.

-- The node's modify_index when the heartbeat was heard. If it is still that, and the node is down,
-- the node has returned.
ALTER TABLE state.heartbeats ADD node_index bigint NOT NULL DEFAULT 0;

-- Nodes whose allocations are yet to be lost, or to be given back. A node that is gone stays until
-- it has lost them all.
CREATE TABLE state.unsettled_nodes (
    node_id      uuid PRIMARY KEY,
    is_returning boolean NOT NULL,
    queued_index bigint NOT NULL,
    reached      bigint NOT NULL DEFAULT 0 -- all with a lower create_index are dealt with
);
CREATE INDEX unsettled_nodes_in_order ON state.unsettled_nodes (is_returning DESC, queued_index);

-- Jobs to evaluate once a node is ready again: they have got an allocation back, or were updated.
CREATE TABLE state.returned_jobs (
    node_id       uuid NOT NULL REFERENCES state.nodes ON DELETE CASCADE,
    job_namespace text COLLATE "C" NOT NULL,
    job_id        text COLLATE "C" NOT NULL,
    PRIMARY KEY (node_id, job_namespace, job_id)
);

-- The later allocations of the lost one's slot.
ALTER TABLE state.losses ADD replacements uuid[] NOT NULL DEFAULT '{}';
UPDATE state.losses AS l SET replacements = later.ids
  FROM (SELECT lost.alloc_id, array_agg(a.id)
          FROM state.losses AS lost
          JOIN state.allocs AS a
            ON lost.slot = a.namespace || ' ' || a.job_id || ' ' || a.name
                           || CASE WHEN a.job_type = 'system' THEN a.node_id ELSE '' END
         WHERE lost.was_wanted AND NOT a.imported AND a.create_index > lost.create_index
         GROUP BY lost.alloc_id) AS later (alloc_id, ids)
 WHERE l.alloc_id = later.alloc_id;
DROP INDEX state.losses_by_node;
CREATE INDEX losses_by_node ON state.losses (node_id, create_index);

-- The write that removed the allocation.
ALTER TABLE state.removals ADD index bigint NOT NULL DEFAULT 0;
CREATE INDEX removals_in_order ON state.removals (node_id, index);

-- The index of a node's latest removal that has been forgotten. An agent that has not heard of all
-- up to that one is given its whole list.
CREATE TABLE state.removal_horizons (
    node_id uuid PRIMARY KEY REFERENCES state.nodes ON DELETE CASCADE,
    index   bigint NOT NULL
);
