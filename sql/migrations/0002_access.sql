-- ACL tokens and policies, and namespaces that can be deleted.

INSERT INTO state.table_indexes SELECT unnest(ARRAY['tokens', 'policies']), 1;

CREATE TABLE state.tokens (
    accessor_id     uuid PRIMARY KEY,
    secret_digest   bytea NOT NULL UNIQUE, -- SHA-256
    name            text NOT NULL,
    management      boolean NOT NULL,
    policies        text[], -- by name; one may not exist yet
    global          boolean NOT NULL DEFAULT false,
    create_time     bigint NOT NULL,
    expiration_time bigint,
    expiration_ttl  bigint,
    create_index    bigint NOT NULL,
    modify_index    bigint NOT NULL
);
CREATE INDEX tokens_in_order ON state.tokens (create_index, accessor_id);
CREATE INDEX tokens_by_expiry ON state.tokens (expiration_time) WHERE expiration_time IS NOT NULL;

CREATE TABLE state.policies (
    name         text COLLATE "C" PRIMARY KEY,
    description  text NOT NULL,
    rules        text NOT NULL,
    job_acl      jsonb, -- the workloads that it is attached to
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL
);

-- Has a row once the ACL bootstrap is used up.
CREATE TABLE state.bootstrap (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    index    bigint NOT NULL
);

-- Finished records outlive their namespace.
ALTER TABLE state.allocs DROP CONSTRAINT allocs_namespace_fkey;
ALTER TABLE state.services DROP CONSTRAINT services_namespace_fkey;
ALTER TABLE state.evals DROP CONSTRAINT evals_namespace_fkey;
