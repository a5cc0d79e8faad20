-- The keys that sign workload identities, and variables. Both are sealed with the shared key.

INSERT INTO state.table_indexes SELECT unnest(ARRAY['signing_keys', 'variables']), 1;

-- None is ever deleted, since an identity without a ttl lives as long as its allocation.
CREATE TABLE state.signing_keys (
    id           uuid PRIMARY KEY,
    create_time  bigint NOT NULL,
    signs_from   bigint NOT NULL, -- the latest of these that has come is the active key
    public_jwk   jsonb NOT NULL,
    public_pem   text NOT NULL,
    sealed_pem   text NOT NULL,
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL
);

CREATE TABLE state.variables (
    namespace    text COLLATE "C" NOT NULL,
    path         text COLLATE "C" NOT NULL,
    sealed_items text NOT NULL,
    create_time  bigint NOT NULL,
    modify_time  bigint NOT NULL,
    create_index bigint NOT NULL,
    modify_index bigint NOT NULL,
    PRIMARY KEY (namespace, path)
);

CREATE INDEX policies_by_job ON state.policies ((job_acl->>'Namespace')) WHERE job_acl IS NOT NULL;
