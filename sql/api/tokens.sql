-- ACL tokens. Only the SHA-256 of a secret ever reaches the database, in hexadecimal.

CALL state.serve_table('tokens', 'stamp_columns',
    $$ 'token/' || accessor_id $$);

CREATE FUNCTION api.token_resolve(digest text, OUT accessor_id uuid, OUT management boolean)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT t.accessor_id, t.management INTO accessor_id, management
      FROM state.tokens AS t
     WHERE t.secret_digest = decode(digest, 'hex');
END $$;

CREATE FUNCTION api.token_bootstrap(digest text, OUT index bigint, OUT body text)
LANGUAGE plpgsql AS $$
DECLARE
    made state.tokens;
BEGIN
    index := state.write_index();
    PERFORM state.fail(400, format('ACL bootstrap already done (reset index: %s)', b.index))
       FROM state.bootstrap AS b;

    INSERT INTO state.bootstrap (index) VALUES (index);
    INSERT INTO state.tokens (accessor_id, secret_digest, name, management, create_time)
    VALUES (gen_random_uuid(), decode(digest, 'hex'), 'Bootstrap Token', true, state.now_ns())
    RETURNING * INTO made;
    body := json_build_object(
        'AccessorID', made.accessor_id, 'Name', made.name, 'Type', 'management', 'Global', true,
        'Policies', NULL, 'Roles', NULL, 'CreateTime', state.to_timestamp(made.create_time),
        'CreateIndex', index, 'ModifyIndex', index);
END $$;

CREATE OR REPLACE FUNCTION allocd.reset_acl_bootstrap() RETURNS void
LANGUAGE sql AS $$ DELETE FROM state.bootstrap $$;
COMMENT ON FUNCTION allocd.reset_acl_bootstrap IS
    'Lets `nomad acl bootstrap` run once more, for when every management token is lost.';
