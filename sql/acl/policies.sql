-- ACL policies. Their rules are text here; workers parse them.

CALL state.serve_table('policies', 'stamp_columns');

CREATE FUNCTION state.policy_stub(p state.policies) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'CreateIndex', p.create_index, 'Description', p.description,
    'Hash', state.content_hash(jsonb_build_array(p.name, p.description, p.rules, p.job_acl)),
    'JobACL', p.job_acl, 'ModifyIndex', p.modify_index, 'Name', p.name);

CREATE FUNCTION api.policy_list(q api.listing) RETURNS SETOF api.listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('policies'));
    RETURN QUERY
    SELECT 0::bigint, p.name, NULL::text, state.policy_stub(p)::text
      FROM state.policies AS p
     WHERE starts_with(p.name, q.prefix) AND (NOT q.options ? 'names' OR q.options->'names' ? p.name)
     ORDER BY p.name;
END $$;
COMMENT ON FUNCTION api.policy_list IS 'The option `names`, an array, keeps it to those policies.';

CREATE FUNCTION api.policy_get(wanted text, OUT index bigint, OUT body jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT p.modify_index, state.policy_stub(p) || jsonb_build_object('Rules', p.rules)
      INTO index, body
      FROM state.policies AS p
     WHERE p.name = wanted;
    index := coalesce(index, state.table_index('policies'));
END $$;

CREATE FUNCTION api.policy_put(given jsonb, OUT index bigint) LANGUAGE plpgsql AS $$
BEGIN
    index := state.write_index();
    INSERT INTO state.policies (name, description, rules, job_acl)
    VALUES (given->>'Name', given->>'Description', given->>'Rules', nullif(given->'JobACL', 'null'))
        ON CONFLICT (name) DO UPDATE
       SET description = excluded.description, rules = excluded.rules, job_acl = excluded.job_acl;
END $$;

CREATE FUNCTION api.policy_delete(doomed text, OUT index bigint) LANGUAGE plpgsql AS $$
BEGIN
    index := state.write_index();
    DELETE FROM state.policies WHERE name = doomed;
END $$;
