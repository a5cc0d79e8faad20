-- ACL tokens. Only the SHA-256 of a secret ever reaches the database, in hexadecimal.
-- A token goes in and out as JSON with its times in nanoseconds; see src/model/acl/token.h.

CALL state.serve_table('tokens', 'stamp_columns');

CREATE FUNCTION state.token_json(t state.tokens) RETURNS json LANGUAGE sql STABLE
RETURN json_build_object(
    'AccessorID', t.accessor_id, 'CreateIndex', t.create_index, 'CreateTime', t.create_time,
    'ExpirationTTL', t.expiration_ttl, 'ExpirationTime', t.expiration_time, 'Global', t.global,
    'Hash', state.content_hash(jsonb_build_array(t.name, t.management, t.policies, t.global)),
    'ModifyIndex', t.modify_index, 'Name', t.name, 'Policies', t.policies, 'Roles', NULL,
    'Type', CASE WHEN t.management THEN 'management' ELSE 'client' END);

CREATE FUNCTION state.token_policies(given jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE jsonb_typeof(given->'Policies')
       WHEN 'array' THEN ARRAY(SELECT jsonb_array_elements_text(given->'Policies')) END;

CREATE FUNCTION api.token_is_management(digest text, OUT management boolean)
LANGUAGE sql STABLE AS $$
    SELECT t.management
      FROM state.tokens AS t
     WHERE t.secret_digest = decode(digest, 'hex')
       AND (t.expiration_time IS NULL OR t.expiration_time > state.now_ns())
$$;

CREATE FUNCTION api.token_get(accessor uuid, OUT index bigint, OUT body json)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT t.modify_index, state.token_json(t) INTO index, body
      FROM state.tokens AS t
     WHERE t.accessor_id = accessor;
    index := coalesce(index, state.table_index('tokens'));
END $$;

CREATE FUNCTION api.token_list(q api.listing, r api.list_range) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('tokens'));
    RETURN QUERY EXECUTE format($query$
        WITH listed AS NOT MATERIALIZED (
            SELECT create_index, accessor_id AS id, t,
                   concat(CASE WHEN NOT $2.by_id THEN create_index || '.' END, accessor_id)
                       COLLATE "C" AS token
              FROM state.tokens AS t)
        SELECT 0::bigint, token, NULL::text, state.token_json(t)::text
          FROM listed
         WHERE state.in_range($2, NULL, NULL, create_index, id)
           AND ($1.start = '' OR (create_index, id) %1$s (SELECT create_index, id FROM listed
                                                           WHERE token %1$s $1.start
                                                           ORDER BY %2$s LIMIT 1))
         ORDER BY %2$s LIMIT $1.most_rows
    $query$, state.onwards(q), state.range_order(r)) USING q, r;
END $$;

CREATE FUNCTION api.token_create(digest text, given jsonb, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
DECLARE
    ttl bigint := given->>'ExpirationTTL';
    moment bigint;
BEGIN
    index := state.write_index();
    moment := state.now_ns();
    INSERT INTO state.tokens AS t (accessor_id, secret_digest, name, management, policies, global,
                                   create_time, expiration_time, expiration_ttl)
    VALUES (gen_random_uuid(), decode(digest, 'hex'), given->>'Name', given->>'Type' = 'management',
            state.token_policies(given), given @> '{"Global": true}', moment,
            coalesce((given->>'ExpirationTime')::bigint, moment + ttl), ttl)
    RETURNING state.token_json(t) INTO body;
END $$;

CREATE FUNCTION api.token_update(given jsonb, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
DECLARE
    stored state.tokens;
    fault text;
BEGIN
    index := state.write_index();
    SELECT * INTO stored FROM state.tokens WHERE accessor_id = (given->>'AccessorID')::uuid;
    IF NOT FOUND THEN
        PERFORM state.fail(400, 'cannot find token ' || (given->>'AccessorID'));
    END IF;

    fault := CASE
        WHEN given @> '{"Global": true}' <> stored.global THEN 'cannot toggle global mode'
        WHEN (given->>'ExpirationTTL')::bigint IS DISTINCT FROM stored.expiration_ttl
            THEN 'cannot update expiration TTL'
        WHEN coalesce((given->>'ExpirationTime')::bigint, stored.expiration_time)
             IS DISTINCT FROM stored.expiration_time THEN 'cannot update expiration time'
    END;
    IF fault IS NOT NULL THEN
        PERFORM state.fail(400, format(E'token 0 invalid: 1 error occurred:\n\t* %s\n\n', fault));
    END IF;

    UPDATE state.tokens AS t
       SET name = given->>'Name', management = given->>'Type' = 'management',
           policies = state.token_policies(given)
     WHERE t.accessor_id = stored.accessor_id
    RETURNING state.token_json(t) INTO body;
END $$;

CREATE FUNCTION api.token_delete(accessor uuid, OUT index bigint) LANGUAGE plpgsql AS $$
BEGIN
    index := state.write_index();
    DELETE FROM state.tokens WHERE accessor_id = accessor;
    IF NOT FOUND THEN
        PERFORM state.fail(400, 'Cannot delete nonexistent tokens: ' || accessor);
    END IF;
END $$;

CREATE FUNCTION api.tokens_prune() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cutoff bigint := state.now_ns() - 3600 * 1000000000::bigint;
BEGIN
    -- Even a DELETE of nothing would take the counter.
    IF EXISTS (SELECT FROM state.tokens WHERE expiration_time < cutoff) THEN
        DELETE FROM state.tokens
         WHERE accessor_id IN (SELECT accessor_id FROM state.tokens
                                WHERE expiration_time < cutoff LIMIT 10000);
    END IF;
END $$;
COMMENT ON FUNCTION api.tokens_prune IS 'Deletes tokens that expired more than an hour ago.';

CREATE FUNCTION api.token_bootstrap_check() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.fail(400, format('ACL bootstrap already done (reset index: %s)', b.index))
       FROM state.bootstrap AS b;
END $$;
COMMENT ON FUNCTION api.token_bootstrap_check IS
    'Fails once the bootstrap is done. It takes no lock, so it holds up no write.';

CREATE FUNCTION api.token_bootstrap(digest text, OUT index bigint, OUT body json)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.write_index();
    PERFORM api.token_bootstrap_check();
    PERFORM state.fail(400, 'invalid acl token: another token has this secret')
       FROM state.tokens WHERE secret_digest = decode(digest, 'hex');

    SELECT * INTO index, body FROM api.token_create(
        digest, '{"Name": "Bootstrap Token", "Type": "management", "Global": true}');
    INSERT INTO state.bootstrap (index) VALUES (index);
END $$;

CREATE OR REPLACE FUNCTION allocd.reset_acl_bootstrap() RETURNS void
LANGUAGE sql AS $$ DELETE FROM state.bootstrap $$;
COMMENT ON FUNCTION allocd.reset_acl_bootstrap IS
    'Lets `nomad acl bootstrap` run once more, for when every management token is lost.';

CREATE FUNCTION api.token_is_ours(digest text, OUT ours boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    ours := EXISTS (SELECT FROM state.tokens WHERE secret_digest = decode(digest, 'hex'));
END $$;
