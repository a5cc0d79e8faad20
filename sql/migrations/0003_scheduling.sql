-- Jobs, nodes, and what placing the one on the other takes.

INSERT INTO state.table_indexes SELECT unnest(ARRAY['jobs', 'nodes']), 1;

-- The current version of each job. Its status and summary follow from its allocations and
-- evaluations, and are worked out when they are read.
CREATE TABLE state.jobs (
    -- A trigger derives these from the document.
    namespace    text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    parent_id    text COLLATE "C" NOT NULL,
    type         text NOT NULL,
    stopped      boolean NOT NULL,
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL,

    document     jsonb COMPRESSION lz4 NOT NULL,
    PRIMARY KEY (namespace, id)
);
CREATE INDEX jobs_by_parent ON state.jobs (namespace, parent_id) WHERE parent_id <> '';

CREATE TABLE state.nodes (
    -- A trigger derives these from the document.
    id            uuid PRIMARY KEY,
    status        text NOT NULL CHECK (status IN ('ready', 'down')),
    create_index  bigint NOT NULL,
    modify_index  bigint NOT NULL,

    secret_digest bytea NOT NULL UNIQUE, -- SHA-256, to know the node by
    sealed_secret text NOT NULL,         -- under the shared key
    document      jsonb NOT NULL
);

-- Apart from the nodes, since a heartbeat does not take the counter.
CREATE TABLE state.heartbeats (
    node_id    uuid PRIMARY KEY REFERENCES state.nodes ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- When a worker last looked for silent nodes.
CREATE TABLE state.heartbeat_watch (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    looked_at timestamptz NOT NULL
);
INSERT INTO state.heartbeat_watch (looked_at) VALUES (now());

-- A known text under the shared key, by which a worker tells that it has the right one.
CREATE TABLE state.key_check (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    sealed   text NOT NULL
);

-- What an allocation that allocd placed takes of its node, until it finishes.
ALTER TABLE state.allocs
    ADD cpu         bigint NOT NULL DEFAULT 0,
    ADD memory_mb   bigint NOT NULL DEFAULT 0,
    ADD ports       integer[] NOT NULL DEFAULT '{}',
    ADD finish_time bigint; -- derived: the ModifyTime at which it was first seen finished
CREATE INDEX allocs_unfinished ON state.allocs (node_id)
    WHERE NOT imported AND client_status NOT IN ('complete', 'failed', 'lost');

CREATE INDEX allocs_finished ON state.allocs (finish_time)
    WHERE NOT imported AND finish_time IS NOT NULL;

-- Derived from the document.
ALTER TABLE state.evals ADD wait_until timestamptz, ADD modify_time bigint NOT NULL DEFAULT 0;
CREATE INDEX evals_by_age ON state.evals (modify_time);
CREATE INDEX evals_in_order ON state.evals (create_index, id);
CREATE INDEX evals_by_job ON state.evals (namespace, job_id);
CREATE INDEX evals_open ON state.evals (status, create_index) WHERE status IN ('pending', 'blocked');

CREATE INDEX services_by_name ON state.services (namespace, name);
