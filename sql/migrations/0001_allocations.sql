-- Allocations, what hangs on them, and the counter that orders every write.

CREATE SCHEMA state;
COMMENT ON SCHEMA state IS 'Private to allocd: it may change in any release.';
CREATE SCHEMA allocd;
COMMENT ON SCHEMA allocd IS 'Stable views and functions, for people and their programs.';

CREATE TABLE state.schema_history (
    id                 integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version            integer NOT NULL,
    functions_checksum text NOT NULL,
    installed_at       timestamptz NOT NULL DEFAULT now()
);

-- Not a sequence: indexes must follow commit order, so a writer holds this row until it commits.
-- It starts at 1 because a client that is told 0 never blocks.
CREATE TABLE state.counter (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    last_index    bigint NOT NULL,
    -- The transaction that took it. An id alone may come round again after a restore.
    taken_by      xid8,
    taken_at      timestamptz,
    -- That transaction is ingesting: records keep the indexes and times that Nomad gave them.
    keeps_indexes boolean NOT NULL DEFAULT false
);
INSERT INTO state.counter (last_index) VALUES (1);

CREATE TABLE state.table_indexes (
    name       text COLLATE "C" PRIMARY KEY,
    last_index bigint NOT NULL
);
INSERT INTO state.table_indexes
SELECT unnest(ARRAY['namespaces', 'allocs', 'services', 'evals']), 1;

-- What each write touched. Workers read it to learn whom to wake.
CREATE TABLE state.changes (
    index  bigint NOT NULL,
    topics text[] NOT NULL
);
CREATE INDEX changes_by_index ON state.changes (index);
INSERT INTO state.changes VALUES (1, '{}');

CREATE TABLE state.namespaces (
    name         text COLLATE "C" PRIMARY KEY,
    document     jsonb NOT NULL DEFAULT '{}',
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL
);
INSERT INTO state.namespaces
VALUES ('default', '{"Description": "Default shared namespace"}', 1, 1);

-- Each distinct job that an allocation embeds, once.
CREATE TABLE state.job_copies (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest   bytea NOT NULL UNIQUE,
    document jsonb COMPRESSION lz4 NOT NULL
);

CREATE TABLE state.allocs (
    -- A trigger derives these from the document.
    id             uuid PRIMARY KEY,
    create_index   bigint NOT NULL,
    modify_index   bigint NOT NULL,
    written_index  bigint NOT NULL, -- our own, where modify_index may be Nomad's
    create_time    bigint NOT NULL,
    modify_time    bigint NOT NULL,
    namespace      text COLLATE "C" NOT NULL REFERENCES state.namespaces,
    job_id         text COLLATE "C" NOT NULL,
    task_group     text COLLATE "C" NOT NULL,
    node_id        text COLLATE "C" NOT NULL,
    deployment_id  text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    eval_id        text COLLATE "C" NOT NULL,
    client_status  text COLLATE "C" NOT NULL,
    desired_status text COLLATE "C" NOT NULL,
    stub           text COMPRESSION lz4 NOT NULL, -- the list entry, open for more members
    task_states    text COMPRESSION lz4 NOT NULL,

    -- A writer gives these.
    job_copy       bigint REFERENCES state.job_copies, -- NULL if no record had the job
    job_type       text NOT NULL,
    job_version    bigint NOT NULL,
    imported       boolean NOT NULL DEFAULT false,     -- a record only: nothing runs it
    fidelity       jsonb NOT NULL DEFAULT '{}',        -- if imported: see state.record_ranks
    document       jsonb COMPRESSION lz4 NOT NULL      -- the allocation, less its Job
) WITH (toast_tuple_target = 4000);
ALTER TABLE state.allocs ALTER stub SET STORAGE MAIN;

CREATE INDEX allocs_in_order ON state.allocs (create_index, id);
CREATE INDEX allocs_by_namespace ON state.allocs (namespace, create_index, id);
CREATE INDEX allocs_by_job ON state.allocs (job_id, create_index, id);
CREATE INDEX allocs_by_node ON state.allocs (node_id);
CREATE INDEX allocs_by_task_group ON state.allocs (task_group);
CREATE INDEX allocs_by_deployment ON state.allocs (deployment_id);
CREATE INDEX allocs_by_eval ON state.allocs (eval_id);
CREATE INDEX allocs_by_client_status ON state.allocs (client_status);
CREATE INDEX allocs_by_desired_status ON state.allocs (desired_status);
CREATE INDEX allocs_by_modify_index ON state.allocs (modify_index);
CREATE INDEX allocs_by_create_time ON state.allocs (create_time);
CREATE INDEX allocs_by_modify_time ON state.allocs (modify_time);
CREATE INDEX allocs_by_job_copy ON state.allocs (job_copy);

CREATE TABLE state.services (
    -- A trigger derives these from the document.
    namespace    text COLLATE "C" NOT NULL REFERENCES state.namespaces,
    id           text COLLATE "C" NOT NULL,
    alloc_id     uuid NOT NULL, -- no reference: an import may bring the allocation later
    name         text COLLATE "C" NOT NULL,
    modify_index bigint NOT NULL,

    -- An imported deregistration stays, so that an older file cannot bring the service back.
    withdrawn    boolean NOT NULL DEFAULT false,
    document     jsonb NOT NULL,
    PRIMARY KEY (namespace, id)
);
CREATE INDEX services_by_alloc ON state.services (alloc_id);

-- Records on their way in. A transaction deletes its rows before it commits, so it sees no others.
CREATE UNLOGGED TABLE state.staged_allocs (
    id          uuid,
    ranks       jsonb,
    job_key     text,
    job_type    text,
    job_version bigint,
    document    jsonb COMPRESSION lz4
) WITH (toast_tuple_target = 8160);
CREATE INDEX staged_allocs_by_id ON state.staged_allocs (id);

CREATE UNLOGGED TABLE state.staged_jobs (
    key      text NOT NULL,
    document jsonb COMPRESSION lz4 NOT NULL
);

CREATE UNLOGGED TABLE state.staged_services (
    withdrawn boolean NOT NULL,
    document  jsonb NOT NULL
);

CREATE TABLE state.evals (
    -- A trigger derives these from the document.
    id           uuid PRIMARY KEY,
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL,
    namespace    text COLLATE "C" NOT NULL REFERENCES state.namespaces,
    job_id       text COLLATE "C" NOT NULL,
    status       text COLLATE "C" NOT NULL,

    document     jsonb NOT NULL
);
