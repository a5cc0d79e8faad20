-- What the lists other than that of allocations share; see src/api/paging/listing.h.
--
-- A list is a function that takes api.listing and returns a set of api.listed. A list that is
-- LIST_BY_INDEX also takes an api.list_range, and then has a `start` only for a loose token.

CREATE TYPE api.listing AS (
    namespaces   text[],  -- NULL for all
    prefix       text,
    start        text,    -- the token of the first row, or ''
    backwards    boolean,
    most_rows    bigint,  -- NULL for a list that is not paged
    with_records boolean, -- a filter needs them
    options      jsonb    -- the list's own
);

-- The first row, from state.list_head, has only the index. In the others `body` is what is sent, and
-- `record`, if it is not NULL, is what a filter sees in its place.
CREATE TYPE api.listed AS (index bigint, token text COLLATE "C", record text, body text);

CREATE FUNCTION api.listing(namespaces text[], prefix text, start text, backwards boolean,
                            most_rows bigint, with_records boolean, options jsonb)
RETURNS api.listing LANGUAGE sql IMMUTABLE RETURN ROW($1, $2, $3, $4, $5, $6, $7)::api.listing;

CREATE FUNCTION state.list_head(index bigint) RETURNS api.listed
LANGUAGE sql IMMUTABLE RETURN ROW(index, NULL, NULL, NULL)::api.listed;

CREATE FUNCTION state.in_namespaces(namespaces text[], namespace text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN namespaces IS NULL THEN true
                WHEN cardinality(namespaces) = 1 THEN namespace = namespaces[1]
                ELSE namespace = ANY (namespaces) END
$$;

CREATE FUNCTION state.onwards(q api.listing) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN q.backwards THEN '<=' ELSE '>=' END;

CREATE FUNCTION state.direction(q api.listing) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN q.backwards THEN 'DESC' ELSE 'ASC' END;

CREATE FUNCTION state.id_starts_with(id uuid, prefix text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN prefix = '' THEN true
                WHEN replace(prefix, '-', '') !~* '^[0-9a-f]{0,32}$' THEN false
                ELSE id BETWEEN rpad(replace(prefix, '-', ''), 32, '0')::uuid
                            AND rpad(replace(prefix, '-', ''), 32, 'f')::uuid END
$$;

CREATE FUNCTION state.as_id_prefix(prefix text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    digits text := lower(replace(prefix, '-', ''));
BEGIN
    IF digits !~ '^([0-9a-f]{2}){0,16}$' THEN
        PERFORM state.fail(400, 'prefix must be an even number of hexadecimal digits');
    END IF;
    RETURN concat_ws('-', substr(digits, 1, 8), nullif(substr(digits, 9, 4), ''),
                     nullif(substr(digits, 13, 4), ''), nullif(substr(digits, 17, 4), ''),
                     nullif(substr(digits, 21), ''));
END $$;
COMMENT ON FUNCTION state.as_id_prefix IS 'The prefix as the text of an id begins, with its hyphens.';

CREATE FUNCTION api.search(namespaces text[], prefix text, context text, with_nodes boolean,
                           OUT index bigint, OUT body json)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    shown CONSTANT integer := 20;
BEGIN
    index := state.last_index();
    SELECT json_build_object('Index', index, 'KnownLeader', true, 'LastContact', 0,
                             'Matches', json_object_agg(name, nullif(ids[:shown], '{}')),
                             'Truncations', json_object_agg(name, cardinality(ids) > shown))
      INTO body
      FROM (SELECT 'allocs', ARRAY(SELECT id::text FROM state.allocs AS a
                                    WHERE state.in_namespaces(namespaces, namespace)
                                      AND state.id_starts_with(id, prefix)
                                    ORDER BY a.id LIMIT shown + 1)
             UNION ALL
            SELECT 'evals', ARRAY(SELECT id::text FROM state.evals AS e
                                   WHERE state.in_namespaces(namespaces, namespace)
                                     AND state.id_starts_with(id, prefix)
                                   ORDER BY e.id LIMIT shown + 1)
             UNION ALL
            SELECT 'jobs', ARRAY(SELECT id COLLATE "default" FROM state.jobs AS j
                                  WHERE state.in_namespaces(namespaces, namespace)
                                    AND starts_with(id, prefix)
                                  ORDER BY j.id LIMIT shown + 1)
             UNION ALL
            SELECT 'nodes', ARRAY(SELECT id::text FROM state.nodes AS n
                                   WHERE with_nodes AND state.id_starts_with(id, prefix)
                                   ORDER BY n.id LIMIT shown + 1)) AS found (name, ids)
     WHERE context IN ('all', name);
END $$;
COMMENT ON FUNCTION api.search IS 'The ids that start with a prefix, by kind of record.';
