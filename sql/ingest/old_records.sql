-- Reading what a record of any age says of times and resources, and completing an imported record
-- with the members that the stock CLI takes for granted.

-- Views call the next two functions, so those call no others: a reload would drop the others, and
-- the views with them.

CREATE OR REPLACE FUNCTION state.known_time(at timestamptz, seen timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN at >= timestamptz 'epoch' AND at < seen + interval '24 hours' THEN at END;
COMMENT ON FUNCTION state.known_time IS
    'The time `at`, or NULL if it cannot be that of something already `seen`: before 1970, which '
    'Go''s zero time overflows to, or further ahead than a wrong clock explains.';

CREATE OR REPLACE FUNCTION state.unless_never(given text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN given COLLATE "C" > '1970-01-02' THEN given END;
COMMENT ON FUNCTION state.unless_never IS
    'The given RFC 3339 time, or NULL for the years 1 and 1754 and the start of 1970, which mean '
    '"never".';

CREATE FUNCTION state.past_time(nanoseconds bigint, seen timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN state.known_time(state.to_timestamp(greatest(nanoseconds, 0)), seen) IS NOT NULL
            THEN least(state.to_timestamp(nanoseconds), seen) END;
COMMENT ON FUNCTION state.past_time IS
    'As state.known_time, for nanoseconds. A time a little after `seen` becomes `seen`.';

CREATE FUNCTION state.changed_at(document jsonb, job bigint, seen timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    moment timestamptz := state.past_time((document->>'ModifyTime')::bigint, seen);
BEGIN
    IF moment IS NULL THEN
        SELECT max(at) INTO moment
          FROM (SELECT state.past_time(time::bigint, seen)
                  FROM unnest('{$.CreateTime, "$.TaskStates.*.Events[*].Time"}'::jsonpath[]) AS path,
                       jsonb_path_query(document, path) AS time
                 WHERE time <> 'null'
                 UNION ALL
                SELECT state.parse_time(state.unless_never(time#>>'{}'))
                  FROM unnest('{$.TaskStates.*.StartedAt, $.TaskStates.*.FinishedAt,
                                $.DeploymentStatus.Timestamp}'::jsonpath[]) AS path,
                       jsonb_path_query(document, path) AS time
                 UNION ALL
                SELECT state.past_time((j.document->>'SubmitTime')::bigint, seen)
                  FROM state.job_copies AS j WHERE id = job) AS times (at)
         WHERE at < seen + interval '24 hours';
    END IF;
    RETURN CASE WHEN moment > seen THEN seen ELSE moment END;
END $$;
COMMENT ON FUNCTION state.changed_at IS
    'When an allocation''s state began: its ModifyTime, or else the latest time in the record, and '
    'never after it was `seen`. NULL if the record has no time. `job` is its job copy, or NULL.';

CREATE FUNCTION state.total(document jsonb, path jsonpath) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT sum(amount::numeric) FROM jsonb_path_query(document, path) AS amount
             WHERE amount > '0');
END $$;
COMMENT ON FUNCTION state.total IS 'The sum of the positive numbers at the path, or NULL.';

CREATE FUNCTION state.reserved(document jsonb, job bigint, OUT cpu numeric, OUT memory_mb numeric)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    asked jsonb;
BEGIN
    SELECT nullif(sum((value#>>'{Cpu,CpuShares}')::numeric), 0),
           nullif(sum((value#>>'{Memory,MemoryMB}')::numeric), 0)
      INTO cpu, memory_mb
      FROM jsonb_each(nullif(document#>'{AllocatedResources,Tasks}', 'null'));
    IF cpu IS NULL OR memory_mb IS NULL THEN
        SELECT jsonb_path_query_array(j.document, '$.TaskGroups[*] ? (@.Name == $name).Tasks[*].Resources',
                                      jsonb_build_object('name', reserved.document->'TaskGroup'))
          INTO asked FROM state.job_copies AS j WHERE id = job;
        cpu := coalesce(cpu, state.total(document, '$.TaskResources.*.CPU'),
                        state.total(document, '$.Resources.CPU'), state.total(asked, '$[*].CPU'));
        memory_mb := coalesce(memory_mb, state.total(document, '$.TaskResources.*.MemoryMB'),
                              state.total(document, '$.Resources.MemoryMB'),
                              state.total(asked, '$[*].MemoryMB'));
    END IF;
END $$;
COMMENT ON FUNCTION state.reserved IS
    'The CPU and memory that an allocation reserves: from the newest of Nomad''s formats that the '
    'record has, or else from its job copy. NULL if neither says.';

CREATE FUNCTION state.with_defaults(given jsonb, defaults jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN coalesce(nullif(given, 'null'), '{}')
       || (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(defaults)
            WHERE given->>key IS NULL);
COMMENT ON FUNCTION state.with_defaults IS
    'Fills in each member of `defaults` that is absent or null in `given`.';

CREATE FUNCTION state.with_total_resources(document jsonb) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT document || jsonb_build_object('Resources', state.with_defaults(
                   document->'Resources',
                   jsonb_build_object(
                       'CPU', coalesce(cpu, 0), 'MemoryMB', coalesce(memory_mb, 0),
                       'DiskMB', coalesce(state.total(document, '$.AllocatedResources.Shared.DiskMB'),
                                          state.total(document, '$.SharedResources.DiskMB'), 0))))
          FROM state.reserved(document, NULL));

CREATE FUNCTION state.allocated_resources(document jsonb) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'Tasks', (SELECT jsonb_object_agg(key, jsonb_build_object(
                         'Cpu', jsonb_build_object('CpuShares', value->'CPU'),
                         'Memory', jsonb_build_object('MemoryMB', value->'MemoryMB'),
                         'Networks', value->'Networks'))
                FROM jsonb_each(document->'TaskResources')),
    'Shared', jsonb_build_object(
        'DiskMB', coalesce(state.total(document, '$.SharedResources.DiskMB'),
                           state.total(document, '$.Resources.DiskMB'), 0),
        'Networks', document#>'{SharedResources,Networks}',
        'Ports', (SELECT jsonb_agg(DISTINCT jsonb_strip_nulls(jsonb_build_object(
                             'HostIP', network->'IP', 'Label', port->'Label', 'To', port->'To',
                             'Value', port->'Value')))
                    FROM jsonb_path_query(document, '$.TaskResources.*.Networks[*]') AS network,
                         jsonb_path_query(network, '$.*[*] ? (@.Value > 0)') AS port)));
COMMENT ON FUNCTION state.allocated_resources IS
    'AllocatedResources, which came with Nomad 0.9, from the TaskResources of an older record.';

CREATE FUNCTION state.complete_alloc(document jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT document ? 'Metrics' THEN
        document := document || '{"Metrics": {}}';
    END IF;
    -- The CLI reads the amounts only of a record that has TaskResources, and then needs them all.
    IF NOT document ? 'TaskResources' OR
       document ? 'AllocatedResources' AND document#>>'{Resources,DiskMB}' IS NOT NULL
       AND NOT document @? '$.TaskResources.* ? (!(@.CPU.type() == "number"
                                                   && @.MemoryMB.type() == "number"))' THEN
        RETURN document;
    END IF;

    document := state.with_total_resources(document) || jsonb_build_object('TaskResources', (
        SELECT jsonb_object_agg(key, state.with_defaults(value, jsonb_build_object(
                   'CPU', coalesce(state.total(allocated, '$.Cpu.CpuShares'), 0),
                   'MemoryMB', coalesce(state.total(allocated, '$.Memory.MemoryMB'), 0))))
          FROM jsonb_each(document->'TaskResources'),
               jsonb_extract_path(document, 'AllocatedResources', 'Tasks', key) AS allocated));
    RETURN jsonb_build_object('AllocatedResources', state.allocated_resources(document)) || document;
END $$;

CREATE FUNCTION state.complete_group(given jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    mount record;
BEGIN
    given := state.with_defaults(given, '{"Name": ""}');
    IF given->'ReschedulePolicy' <> 'null' THEN
        given['ReschedulePolicy'] :=
            state.with_defaults(given->'ReschedulePolicy', '{"Attempts": 0, "Interval": 0}');
    END IF;
    FOR mount IN
        SELECT ARRAY['Tasks', (t.place - 1)::text, 'VolumeMounts', (m.place - 1)::text] AS path,
               state.with_defaults(m.value, '{"Volume": "", "ReadOnly": false}') AS value
          FROM jsonb_array_elements(nullif(given->'Tasks', 'null')) WITH ORDINALITY AS t (value, place),
               jsonb_array_elements(nullif(t.value->'VolumeMounts', 'null'))
               WITH ORDINALITY AS m (value, place)
    LOOP
        given := jsonb_set(given, mount.path, mount.value);
        given['Volumes'] := state.with_defaults(given->'Volumes', jsonb_build_object(
            mount.value->>'Volume', jsonb_build_object('Name', mount.value->'Volume')));
    END LOOP;
    RETURN given;
END $$;

CREATE FUNCTION state.complete_job(job jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- Nearly every job lacks nothing.
    IF job->>'Version' IS NOT NULL AND NOT job @? '$.TaskGroups[*] ? (
           !(@.Name.type() == "string") || @.Tasks[*].VolumeMounts[*].type() == "object"
           || exists(@.ReschedulePolicy ? (@.type() == "object" && !(@.Attempts.type() == "number"
                                                                     && @.Interval.type() == "number"))))'
    THEN
        RETURN job;
    END IF;
    RETURN state.with_defaults(job, '{"Version": 0}') || jsonb_build_object('TaskGroups', (
        SELECT jsonb_agg(state.complete_group(value))
          FROM jsonb_array_elements(nullif(job->'TaskGroups', 'null'))));
END $$;

CREATE FUNCTION state.has_group(job jsonb, name text) RETURNS boolean LANGUAGE sql STABLE
RETURN job @> jsonb_build_object('TaskGroups', jsonb_build_array(jsonb_build_object('Name', name)));

CREATE FUNCTION state.with_group(job jsonb, name text) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN name IS NULL OR state.has_group(job, name) THEN job
            ELSE job || jsonb_build_object('TaskGroups', coalesce(nullif(job->'TaskGroups', 'null'), '[]')
                                                         || jsonb_build_object('Name', name)) END;

CREATE FUNCTION state.complete_jobs(ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    used record;
    job jsonb;
    complete jsonb;
BEGIN
    FOR used IN SELECT job_copy, task_group, array_agg(id) AS allocs
                  FROM state.allocs WHERE id = ANY (ids) AND job_copy IS NOT NULL GROUP BY 1, 2
    LOOP
        job := (SELECT document FROM state.job_copies WHERE id = used.job_copy);
        complete := state.with_group(state.complete_job(job), used.task_group);
        IF complete <> job THEN
            UPDATE state.allocs SET job_copy = (SELECT state.job_copy(complete))
             WHERE id = ANY (used.allocs);
            PERFORM state.drop_unused_copies(ARRAY[used.job_copy]);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION state.complete_jobs IS
    'Points each of these allocations whose job lacks something at a completed copy. The caller has '
    'set keeps_indexes.';
