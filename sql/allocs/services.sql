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

CREATE FUNCTION state.end_services_of(ids uuid[]) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- Check first, since even a DELETE of nothing runs the table's triggers.
    IF EXISTS (SELECT FROM state.services WHERE alloc_id = ANY (ids) AND NOT withdrawn) THEN
        DELETE FROM state.services WHERE alloc_id = ANY (ids) AND NOT withdrawn;
    END IF;
END $$;

CREATE FUNCTION state.end_services() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM state.end_services_of(ARRAY(SELECT id FROM old_rows));
    ELSIF EXISTS (SELECT FROM new_rows WHERE state.has_finished(client_status)) THEN
        PERFORM state.end_services_of(ARRAY(
            SELECT id FROM new_rows WHERE state.has_finished(client_status)
            EXCEPT SELECT id FROM old_rows WHERE state.has_finished(client_status)));
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION state.end_services IS 'No service outlives its allocation.';

CREATE TRIGGER end_services_on_finish AFTER UPDATE ON state.allocs
    REFERENCING NEW TABLE AS new_rows OLD TABLE AS old_rows EXECUTE FUNCTION state.end_services();
CREATE TRIGGER end_services_on_delete AFTER DELETE ON state.allocs
    REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION state.end_services();

-- An import may store a service of an allocation that has finished, or that it brings later. The
-- service is then hidden or shown by a write to the allocation alone.
CREATE FUNCTION state.log_shown_services() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    PERFORM state.log_change('services', ARRAY['services/alloc/' || NEW.id, 'services/name/' || name])
       FROM state.services WHERE alloc_id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER hide_services AFTER INSERT ON state.allocs FOR EACH ROW
    WHEN (NEW.finish_time IS NOT NULL) EXECUTE FUNCTION state.log_shown_services();
CREATE TRIGGER show_services AFTER UPDATE ON state.allocs FOR EACH ROW
    WHEN (OLD.finish_time IS NOT NULL AND NEW.finish_time IS NULL)
    EXECUTE FUNCTION state.log_shown_services();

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
