-- A mirror holds the whole cluster, at Nomad's indexes, and says where its history has a gap.

ALTER TABLE state.mirror
    ADD region       text,
    ADD has_acls     boolean NOT NULL DEFAULT true,
    ADD marks        text[] NOT NULL DEFAULT '{}', -- ids that only this cluster has
    ADD answerer     integer,                      -- the backend through which `allocd mirror` answers
    ADD last_event   bigint NOT NULL DEFAULT 0,    -- the id of the last event of a whole batch
    ADD pruned_event bigint NOT NULL DEFAULT 0,    -- the id of the last that was deleted
    ADD pruned_index bigint NOT NULL DEFAULT 0;    -- and its index

-- How far the copy of each of Nomad's tables has come. See src/ingest/mirror/progress.h.
CREATE TABLE state.mirror_tables (
    name       text COLLATE "C" PRIMARY KEY,
    only_row   boolean NOT NULL DEFAULT true REFERENCES state.mirror ON DELETE CASCADE,
    index      bigint NOT NULL DEFAULT -1,
    through    bigint NOT NULL DEFAULT -1,
    floor      bigint NOT NULL DEFAULT 0,
    namespaces text[] DEFAULT '{}',       -- those that are held whole; NULL for all
    logged_to  bigint NOT NULL DEFAULT 0  -- our own index: `index` covers the writes up to it
);

-- The allocations that came from the mirrored Nomad, and not from an import. Until now a mirror
-- kept no imports.
CREATE TABLE state.mirrored_allocs (id uuid PRIMARY KEY);
INSERT INTO state.mirrored_allocs
SELECT id FROM state.allocs, state.mirror UNION SELECT alloc_id FROM state.services, state.mirror;

-- Jobs, nodes, evaluations and deployments, as Nomad gives them. Nomad goes on showing those of a
-- deleted namespace, so the column has a name that archiving passes over.
CREATE TABLE state.mirrored_records (
    kind            text COLLATE "C" NOT NULL, -- the name of its table
    nomad_namespace text COLLATE "C" NOT NULL, -- '' for a node
    id              text COLLATE "C" NOT NULL,
    job_id          text COLLATE "C" NOT NULL, -- a job and a node have their own id here
    create_index    bigint NOT NULL,
    modify_index    bigint NOT NULL,
    summary_index   bigint NOT NULL,           -- of a job; otherwise 0
    stub            jsonb COMPRESSION lz4,     -- NULL where a list has the whole record
    document        jsonb COMPRESSION lz4 NOT NULL,
    PRIMARY KEY (kind, id, nomad_namespace)
);
CREATE INDEX mirrored_in_order ON state.mirrored_records (kind, create_index, id);
CREATE INDEX mirrored_by_job ON state.mirrored_records (kind, nomad_namespace, job_id);

CREATE TABLE state.mirrored_job_versions (
    nomad_namespace text COLLATE "C" NOT NULL,
    job_id          text COLLATE "C" NOT NULL,
    create_index    bigint NOT NULL, -- a job that is purged and registered again has another
    version         bigint NOT NULL,
    job_index       bigint NOT NULL, -- its JobModifyIndex
    replaced_at     timestamptz,     -- NULL while it is the job's present version
    document        jsonb COMPRESSION lz4 NOT NULL,
    PRIMARY KEY (nomad_namespace, job_id, create_index, version)
);
CREATE INDEX job_versions_by_age ON state.mirrored_job_versions (replaced_at);

-- Nomad's latest events, for the event stream.
CREATE TABLE state.mirrored_events (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    index           bigint NOT NULL,
    digest          bigint NOT NULL, -- tells the events of one index apart
    stored_at       timestamptz NOT NULL DEFAULT now(),
    topic           text NOT NULL,
    nomad_namespace text COLLATE "C" NOT NULL,
    keys            text[] NOT NULL,
    event           text COMPRESSION lz4 NOT NULL,
    UNIQUE (index, digest)
);
ALTER TABLE state.mirrored_events ALTER event SET STORAGE MAIN, ALTER event SET STATISTICS 0;

CREATE TABLE state.history_gaps (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at      timestamptz NOT NULL,
    ended_at        timestamptz NOT NULL, -- infinity while it lasts
    after_index     bigint NOT NULL,
    last_index      bigint,
    nomad_namespace text COLLATE "C",     -- NULL for all
    cause           text NOT NULL
);

-- What Nomad answered to a forwarded request was never known.
ALTER TABLE state.audit ALTER allowed DROP NOT NULL;
UPDATE state.audit SET allowed = NULL, outcome = 'forwarded to Nomad; its answer is unknown'
 WHERE outcome = 'forwarded to Nomad' AND EXISTS (SELECT FROM state.mirror);

INSERT INTO state.table_indexes VALUES ('deployments', 1);
