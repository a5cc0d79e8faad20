-- A mirror's namespaces. One that came from Nomad has Nomad's own record under `Verbatim`.

-- The merge makes a namespace that an allocation names, also one that Nomad has just deleted.
CREATE FUNCTION api.mirrored_namespaces() RETURNS TABLE (name text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT n.name COLLATE "default" FROM state.namespaces AS n
     WHERE n.document ? 'Verbatim'
        OR n.document = '{}' AND (SELECT bool_and(m.id IS NOT NULL)
                                    FROM (SELECT id FROM state.allocs WHERE namespace = n.name
                                           UNION ALL
                                          SELECT alloc_id FROM state.services WHERE namespace = n.name) AS a
                                    LEFT JOIN state.mirrored_allocs AS m USING (id));
END $$;
COMMENT ON FUNCTION api.mirrored_namespaces IS
    'The namespaces that are here because of the mirror, and go when Nomad no longer has them.';

CREATE FUNCTION api.mirror_namespaces(listed jsonb, gone text[], OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb := (SELECT coalesce(jsonb_object_agg(n->>'Name', jsonb_build_object('Verbatim', n)), '{}')
                       FROM jsonb_array_elements(listed) AS n);
    -- One with another CreateIndex was deleted and made again since the last look.
    ended text := (SELECT name FROM state.namespaces
                    WHERE name <> 'default'
                      AND (name = ANY (gone)
                           OR state.nomad_create_index(document) <> state.nomad_create_index(wanted->name))
                    LIMIT 1);
    changed text[];
    remade record;
BEGIN
    more := true;
    IF ended IS NOT NULL THEN
        PERFORM state.begin_step();
        DELETE FROM state.namespaces WHERE name = ended;
        RETURN;
    END IF;

    -- A namespace whose deleted namesake is still being archived waits for a later comparison.
    changed := ARRAY(
        SELECT key
          FROM (SELECT key, sum(pg_column_size(value)) OVER (ORDER BY key) - pg_column_size(value)
                  FROM jsonb_each(wanted) LEFT JOIN state.namespaces AS n ON n.name = key
                 WHERE n.document IS DISTINCT FROM value
                   AND NOT EXISTS (SELECT FROM state.deleted_namespaces WHERE name = key AND is_moving)
               ) AS differing (key, bytes_before)
         WHERE bytes_before < state.step_bytes() ORDER BY key LIMIT state.step_rows());
    IF changed <> '{}' THEN
        PERFORM state.begin_step();
        INSERT INTO state.namespaces (name, document) SELECT key, wanted->key FROM unnest(changed) AS key
            ON CONFLICT (name) DO UPDATE SET document = excluded.document;
        RETURN;
    END IF;

    FOR remade IN SELECT name, state.nomad_create_index(document) AS born FROM state.namespaces
                   WHERE name IN (SELECT name FROM state.deleted_namespaces)
    LOOP
        PERFORM state.return_from_archives(remade.name, remade.born);
    END LOOP;
    more := false;
END $$;
COMMENT ON FUNCTION api.mirror_namespaces IS
    'Takes a step towards having the `listed` namespaces, and not the `gone`. Call again while `more`.';
