-- The rule by which Nomad's records of an allocation merge with each other and with what is stored.
--
-- Each of Nomad's outputs (a get, a list's stub, the CLI's JSON, an event) holds a different subset
-- of an allocation's members. So the members are divided into parts, and each part is taken from
-- the record of highest rank among those that hold it. The ranks are stored in the column
-- `fidelity`, which makes the result the same in whatever order the records arrive.

CREATE TYPE api.incoming_alloc AS (
    id            uuid,
    index         bigint,  -- its ModifyIndex
    stub          boolean, -- these three are a RecordSource: see src/ingest/record_source.h
    cli           boolean,
    exact         boolean,
    has_tasks     boolean,
    has_resources boolean,
    job           text,    -- its job's key, within the call
    job_version   bigint,

    -- api.ingest_compare is not given these.
    is_alone      boolean, -- the call has no other record of this allocation
    job_type      text,
    document      jsonb,
    details       jsonb,
    task_states   jsonb
);
COMMENT ON TYPE api.incoming_alloc IS 'A checked record, as src/ingest/stage.c writes it.';

CREATE TYPE api.ranked_alloc AS (
    id          uuid,
    ranks       jsonb,
    job         text,
    job_type    text,
    job_version bigint,
    document    jsonb,
    details     jsonb,
    task_states jsonb
);
COMMENT ON TYPE api.ranked_alloc IS 'The merge of one or more records, with the rank of each part.';

CREATE FUNCTION state.alloc_part(member text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN member = 'DesiredTransition' THEN 'transition'
    WHEN member = ANY (state.stub_members()) AND member NOT IN ('JobType', 'JobVersion') THEN 'status'
    WHEN member = 'AllocModifyIndex' THEN 'plan_index'
    WHEN member = 'AllocatedResources' THEN 'resources'
    WHEN member IN ('AllocStates', 'SharedResources', 'SigningKeyID') THEN 'api_only'
    ELSE 'details'
END;
COMMENT ON FUNCTION state.alloc_part IS
    'The part that a member of an allocation belongs to. TaskStates is the part ''tasks'', the job '
    'is ''job'', and its type and version are ''job_kind''.';

CREATE FUNCTION state.record_ranks(r api.incoming_alloc) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    base numeric := r.index * 100::numeric;
    source integer := 2 * (NOT r.cli)::integer + (NOT r.stub)::integer;
    -- Between records of one index, exact times decide first for the parts that hold times. For the
    -- other parts the source does: the API beats the CLI, and a whole record beats a stub.
    by_times numeric := base + (10 * r.exact::integer + source);
    by_source numeric := base + (10 * source + r.exact::integer);
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'status', by_times,
        'tasks', CASE WHEN NOT r.stub OR r.has_tasks THEN by_times END,
        'transition', CASE WHEN NOT (r.stub AND r.cli) THEN by_source END,
        'resources', CASE WHEN NOT r.stub OR r.has_resources THEN by_source END,
        'plan_index', CASE WHEN NOT r.stub THEN by_source END,
        'details', CASE WHEN NOT r.stub THEN by_source END,
        'api_only', CASE WHEN NOT r.stub AND NOT r.cli THEN by_source END,
        'job_kind', CASE WHEN r.job_version IS NOT NULL THEN by_source END,
        'job', CASE WHEN r.job IS NOT NULL THEN by_source END));
END $$;
COMMENT ON FUNCTION state.record_ranks IS
    'The rank of a record in each part that it holds: its ModifyIndex, then two digits for its '
    'fidelity.';

CREATE FUNCTION state.stored_ranks(fidelity jsonb, modify_index bigint)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (fidelity->'status')::numeric >= modify_index * 100::numeric THEN
        RETURN fidelity;
    ELSIF modify_index >= (SELECT min(first_after) FROM state.index_gaps) THEN
        RETURN fidelity;
    END IF;
    RETURN fidelity || jsonb_build_object('transition', modify_index * 100::numeric + 99,
                                          'plan_index', modify_index * 100::numeric + 99);
END $$;
COMMENT ON FUNCTION state.stored_ranks IS
    'The ranks of a stored allocation. If it was changed here since its import, the parts that a '
    'stop sets rank by the index of that change. An index past a gap cannot be compared with '
    'Nomad''s, so then only the ranks that state.stop_ranks stored count.';

CREATE FUNCTION state.higher_ranks(given jsonb, held jsonb)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF held @> given THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT jsonb_object_agg(key, value) FROM jsonb_each(given)
             WHERE value > coalesce(held->key, '0'));
END $$;
COMMENT ON FUNCTION state.higher_ranks IS
    'The parts in which `given` outranks `held`; NULL if there are none.';

-- A member that belongs to no part of its record is one that allocd does not know. It is taken
-- together with the part 'status'.
CREATE FUNCTION state.merge_members(held jsonb, given jsonb, given_ranks jsonb, won jsonb)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF won ?& '{status, transition, plan_index, resources, api_only, details}' THEN
        RETURN given;
    END IF;
    RETURN (held - ARRAY(SELECT member FROM jsonb_object_keys(held) AS member
                          WHERE won ? state.alloc_part(member))) ||
           (given - ARRAY(SELECT member
                            FROM jsonb_object_keys(given) AS member, state.alloc_part(member) AS part
                           WHERE NOT won ? CASE WHEN given_ranks ? part THEN part ELSE 'status' END));
END $$;
COMMENT ON FUNCTION state.merge_members IS
    'The object `held`, with the members of the parts that `given` has `won` taken from that.';

CREATE FUNCTION state.take_parts(held api.ranked_alloc, given api.ranked_alloc, won jsonb)
RETURNS api.ranked_alloc LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    -- The stubs of old releases have no JobType.
    IF given.job_type <> '' AND (won ? 'job_kind' OR coalesce(held.job_type, '') = '') THEN
        held.job_type := given.job_type;
    END IF;
    IF won IS NULL THEN
        RETURN held;
    END IF;

    held.document := state.merge_members(held.document, given.document, given.ranks, won);
    held.details := state.merge_members(held.details, given.details, given.ranks, won);
    held.ranks := held.ranks || won;
    IF won ? 'tasks' THEN
        held.task_states := given.task_states;
    END IF;
    IF won ? 'job' THEN
        held.job := given.job;
    END IF;
    IF won ? 'job_kind' THEN
        held.job_version := given.job_version;
    END IF;
    RETURN held;
END $$;

CREATE FUNCTION state.merge_records(held api.ranked_alloc, given api.ranked_alloc)
RETURNS api.ranked_alloc LANGUAGE sql IMMUTABLE STRICT
RETURN state.take_parts(held, given, state.higher_ranks((given).ranks, (held).ranks));

CREATE AGGREGATE state.merge_all(api.ranked_alloc)
    (SFUNC = state.merge_records, STYPE = api.ranked_alloc);
COMMENT ON AGGREGATE state.merge_all(api.ranked_alloc) IS
    'Merges the records of one allocation. Of two that tie, the first stays. It is quickest with '
    'the newest first.';

CREATE FUNCTION state.ranked(r api.incoming_alloc) RETURNS api.ranked_alloc LANGUAGE sql IMMUTABLE
RETURN ROW((r).id, state.record_ranks(r), (r).job, (r).job_type, (r).job_version, (r).document,
           (r).details, (r).task_states)::api.ranked_alloc;
