-- Which signing keys live tokens still need, so that the others can retire. Signing writes these
-- tables, and so they are not under the counter. They have no foreign keys, which would make the
-- removal of a key as large as the cluster; api.signing_key_uses_prune deletes what is left over.

-- When the last of a key's expiring tokens expires.
CREATE TABLE state.signing_key_expiries (
    key_id     uuid PRIMARY KEY,
    expires_at bigint NOT NULL
);

-- The allocations that were given a token of that key which never expires.
CREATE TABLE state.signing_key_holders (
    key_id   uuid NOT NULL,
    alloc_id uuid NOT NULL,
    PRIMARY KEY (key_id, alloc_id)
);

-- Nothing recorded what the existing keys signed, so each is taken to have signed all that it could
-- have: a token with the longest ttl of any known job, at the last moment of its turn, and one that
-- never expires for every allocation that existed by then.
WITH clock AS (
    SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::bigint AS moment
), turns AS (
    SELECT id, least(lead(signs_from) OVER (ORDER BY signs_from, create_index), moment) AS ended_at
      FROM state.signing_keys, clock
     WHERE signs_from <= moment
), longest AS (
    SELECT least(max(ttl::numeric), 10 * 365 * 86400e9)::bigint AS ttl
      FROM state.job_copies,
           unnest(ARRAY['$.TaskGroups.Tasks.Identities', '$.TaskGroups.Tasks.Services.Identity',
                        '$.TaskGroups.Services.Identity']) AS place,
           jsonb_path_query(document, (place || '.TTL ? (@ > 0)')::jsonpath) AS ttl
    HAVING count(*) > 0
), expiries AS (
    INSERT INTO state.signing_key_expiries SELECT id, ended_at + ttl FROM turns, longest
)
INSERT INTO state.signing_key_holders
SELECT turns.id, a.id
  FROM turns JOIN state.allocs AS a ON a.create_time <= ended_at
 WHERE NOT a.imported AND a.client_status NOT IN ('complete', 'failed');
