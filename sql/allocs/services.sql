-- Service registrations: ending them with their allocation, and listing them.

CREATE OR REPLACE FUNCTION state.prepare_service() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.document := state.stamp(NEW.document, OLD.document, false);
    NEW.namespace := NEW.document->>'Namespace';
    NEW.id := NEW.document->>'ID';
    NEW.alloc_id := NEW.document->>'AllocID';
    NEW.name := NEW.document->>'ServiceName';
    NEW.modify_index := NEW.document->'ModifyIndex';
    RETURN NEW;
END $$;

CALL state.serve_table('services', 'prepare_service');

CREATE FUNCTION state.end_services() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state.services WHERE alloc_id = OLD.id AND NOT withdrawn;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.end_services IS 'No service outlives its allocation.';

CREATE TRIGGER end_services_on_finish AFTER UPDATE ON state.allocs FOR EACH ROW
    WHEN (state.has_finished(NEW.client_status) AND NOT state.has_finished(OLD.client_status))
    EXECUTE FUNCTION state.end_services();
CREATE TRIGGER end_services_on_delete AFTER DELETE ON state.allocs FOR EACH ROW
    EXECUTE FUNCTION state.end_services();

CREATE FUNCTION api.alloc_services(alloc uuid, in_namespace text, OUT index bigint, OUT body text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT state.table_index('services'),
           (SELECT coalesce(json_agg(s.document ORDER BY s.id), '[]')
              FROM state.services AS s
             WHERE s.alloc_id = a.id AND s.namespace = a.namespace AND NOT s.withdrawn
               AND NOT state.has_finished(a.client_status))
      INTO index, body
      FROM state.allocs AS a
     WHERE a.id = alloc AND a.namespace = in_namespace;
END $$;
COMMENT ON FUNCTION api.alloc_services IS
    'An allocation''s services; none once it has finished. NULL if the namespace lacks it.';

CREATE FUNCTION state.is_served(s state.services) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT s.withdrawn AND NOT EXISTS (
        SELECT FROM state.allocs WHERE id = s.alloc_id AND state.has_finished(client_status));
END $$;

CREATE FUNCTION api.service_names(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('services'));
    RETURN QUERY
    SELECT 0::bigint, namespace, NULL::text,
           json_build_object('Namespace', namespace, 'Services', json_agg(
               json_build_object('ServiceName', name, 'Tags', tags) ORDER BY name))::text
      FROM (SELECT namespace, name,
                   coalesce(array_agg(DISTINCT tag) FILTER (WHERE tag IS NOT NULL), '{}') AS tags
              FROM state.services AS s
              LEFT JOIN jsonb_array_elements_text(nullif(s.document->'Tags', 'null')) AS tag ON true
             WHERE state.in_namespaces(q.namespaces, namespace) AND starts_with(name, q.prefix)
               AND state.is_served(s)
             GROUP BY namespace, name) AS named
     GROUP BY namespace ORDER BY namespace;
END $$;
COMMENT ON FUNCTION api.service_names IS 'A row for each namespace that has services.';

CREATE FUNCTION api.service_list(q api.listing) RETURNS SETOF api.listed
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NEXT state.list_head(state.table_index('services'));
    RETURN QUERY EXECUTE format($query$
        SELECT 0::bigint, namespace || '.' || id, NULL::text, document::text
          FROM state.services AS s
         WHERE state.in_namespaces($1.namespaces, namespace) AND name = $1.options->>'name'
           AND state.is_served(s)
           AND ($1.start = '' OR (namespace, id) %s (split_part($1.start, '.', 1),
                                                     substring($1.start FROM '\.(.*)')))
         ORDER BY namespace %2$s, id %2$s LIMIT $1.most_rows
    $query$, state.onwards(q), state.direction(q)) USING q;
END $$;
