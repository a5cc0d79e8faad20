-- The spans in which a mirror may have missed states, for allocd.history_gaps.

CREATE FUNCTION api.mirror_note_gap(why text, after bigint, up_to bigint, OUT is_new boolean)
LANGUAGE plpgsql AS $$
DECLARE
    since timestamptz := (SELECT contact_at FROM state.mirror);
BEGIN
    UPDATE state.history_gaps SET ended_at = clock_timestamp(), last_index = up_to
     WHERE id = (SELECT max(id) FROM state.history_gaps)
       AND cause = why AND ended_at > since - interval '1 minute';
    is_new := NOT FOUND;
    IF is_new THEN
        INSERT INTO state.history_gaps (started_at, ended_at, after_index, last_index, cause)
        VALUES (since, clock_timestamp(), after, up_to, why);
    END IF;
END $$;
COMMENT ON FUNCTION api.mirror_note_gap IS
    'Records a gap from when the copy was last known to be whole until now. It extends the last one, '
    'if that has the same cause and ended within a minute.';

CREATE FUNCTION api.mirror_note_hidden(readable text[], at_index bigint) RETURNS TABLE (hidden text)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE state.history_gaps SET ended_at = clock_timestamp(), last_index = at_index
     WHERE ended_at = 'infinity' AND state.in_namespaces(readable, nomad_namespace);
    RETURN QUERY
    INSERT INTO state.history_gaps (started_at, ended_at, after_index, nomad_namespace, cause)
    SELECT m.contact_at, 'infinity', t.through, n.name, 'the mirror''s token may not read the namespace'
      FROM state.mirror AS m, state.mirror_tables AS t, state.namespaces AS n
     WHERE t.name = 'allocs' AND n.document ? 'Verbatim'
       AND state.in_namespaces(t.namespaces, n.name) AND NOT state.in_namespaces(readable, n.name)
       AND NOT EXISTS (SELECT FROM state.history_gaps
                        WHERE nomad_namespace = n.name AND ended_at = 'infinity')
    RETURNING nomad_namespace COLLATE "default";
END $$;
COMMENT ON FUNCTION api.mirror_note_hidden IS
    'Opens a gap for each namespace that was held and is not `readable`, and gives those. Ends the gap '
    'of one that is readable again. NULL is all.';
