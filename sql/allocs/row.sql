-- The row of an allocation: how its members are divided among columns, and the trigger that derives
-- the other columns from them.
--
--   task_states  TaskStates, as the text of a jsonb. NULL if the allocation has no such member.
--   details      An object with the members of state.detail_members, which hardly ever change.
--   document     All other members but Job. They are small, and every write changes some.
--
-- A write leaves a column that it does not set as it is stored, compressed. A writer may put any
-- member in `document`: the trigger moves it to its column, and keeps those that are not given.

CREATE FUNCTION state.detail_members() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{AllocatedResources, Metrics, Resources, SharedResources, TaskResources}'::text[];

-- The public views may call the next two, so they call no other function of ours: a reload would
-- drop that, and the views with it.

CREATE OR REPLACE FUNCTION state.whole(document jsonb, details jsonb, task_states text) RETURNS jsonb
LANGUAGE sql STABLE
RETURN document || details
       || CASE WHEN task_states IS NULL THEN '{}'
               ELSE jsonb_build_object('TaskStates', task_states::jsonb) END;
COMMENT ON FUNCTION state.whole(jsonb, jsonb, text) IS 'An allocation less its job.';

-- `left` and `substr` count every character of a text, and `right` does not.
CREATE OR REPLACE FUNCTION state.whole_text(document jsonb, details jsonb, task_states text)
RETURNS text LANGUAGE sql STABLE
RETURN left(document::text, -1) || coalesce(', "TaskStates": ' || task_states, '')
       || coalesce(', ' || nullif(right(details::text, -1), '}'), '}');
COMMENT ON FUNCTION state.whole_text(jsonb, jsonb, text) IS 'As state.whole, without parsing any text.';

CREATE FUNCTION state.whole(a state.allocs) RETURNS jsonb LANGUAGE sql STABLE
RETURN state.whole(a.document, a.details, a.task_states);

CREATE FUNCTION state.whole_text(a state.allocs) RETURNS text LANGUAGE sql STABLE
RETURN state.whole_text(a.document, a.details, a.task_states);

CREATE FUNCTION state.whole(c state.collected_allocs) RETURNS jsonb LANGUAGE sql STABLE
RETURN state.whole(c.document, c.details, c.task_states);

CREATE FUNCTION state.whole_text(c state.collected_allocs) RETURNS text LANGUAGE sql STABLE
RETURN state.whole_text(c.document, c.details, c.task_states);

CREATE OR REPLACE FUNCTION state.transition(given jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"ForceReschedule": null, "Migrate": null, "MigrateDisablePlacement": null,
         "NoShutdownDelay": null, "Reschedule": null}'::jsonb
       || coalesce(nullif(given, 'null'), '{}');
COMMENT ON FUNCTION state.transition IS 'A desired transition with all of its members.';

CREATE FUNCTION state.string_or_empty(member jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(nullif(member::text, 'null'), '""');
COMMENT ON FUNCTION state.string_or_empty IS 'A member that is a string, null or absent, as JSON text.';

CREATE FUNCTION state.stub(d jsonb, job_type text, job_version bigint) RETURNS text
LANGUAGE sql STABLE
RETURN concat(
    '{"ClientDescription":', state.string_or_empty(d->'ClientDescription'),
    ',"ClientStatus":', state.string_or_empty(d->'ClientStatus'),
    ',"CreateIndex":', d->'CreateIndex',
    ',"CreateTime":', coalesce(d->>'CreateTime', '0'),
    ',"DeploymentStatus":', coalesce(d->'DeploymentStatus', 'null'),
    ',"DesiredDescription":', state.string_or_empty(d->'DesiredDescription'),
    ',"DesiredStatus":', state.string_or_empty(d->'DesiredStatus'),
    ',"DesiredTransition":', state.transition(d->'DesiredTransition'),
    ',"EvalID":', state.string_or_empty(d->'EvalID'),
    ',"FollowupEvalID":', state.string_or_empty(d->'FollowupEvalID'),
    ',"ID":', d->'ID',
    ',"JobID":', state.string_or_empty(d->'JobID'),
    ',"JobType":', to_json(job_type),
    ',"JobVersion":', job_version,
    ',"ModifyIndex":', d->'ModifyIndex',
    ',"ModifyTime":', coalesce(d->>'ModifyTime', '0'),
    ',"Name":', state.string_or_empty(d->'Name'),
    ',"Namespace":', d->'Namespace',
    ',"NextAllocation":', state.string_or_empty(d->'NextAllocation'),
    ',"NodeID":', state.string_or_empty(d->'NodeID'),
    ',"NodeName":', state.string_or_empty(d->'NodeName'),
    ',"PreemptedAllocations":', coalesce(d->'PreemptedAllocations', 'null'),
    ',"PreemptedByAllocation":', state.string_or_empty(d->'PreemptedByAllocation'),
    ',"RescheduleTracker":', coalesce(d->'RescheduleTracker', 'null'),
    ',"TaskGroup":', state.string_or_empty(d->'TaskGroup'));
COMMENT ON FUNCTION state.stub IS
    'What a list shows of the allocation with this document, apart from its optional TaskStates and '
    'AllocatedResources. It lacks the closing brace, so that those can be appended.';

CREATE FUNCTION state.stub_members() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT json_object_keys((state.stub(
           '{"ID": "", "Namespace": "", "CreateIndex": 0, "ModifyIndex": 0}', '', 0) || '}')::json));
COMMENT ON FUNCTION state.stub_members IS 'The names of a stub''s members, in order.';

CREATE OR REPLACE FUNCTION state.prepare_alloc() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- The concatenation decompresses it once, instead of once for each member read below.
    d jsonb := NEW.document || '{}';
BEGIN
    IF d ? 'TaskStates' THEN
        NEW.task_states := (d->'TaskStates')::text;
        d := d - 'TaskStates';
    END IF;
    IF d ?| state.detail_members() THEN
        NEW.details := NEW.details || (SELECT jsonb_object_agg(member, d->member)
                                         FROM unnest(state.detail_members()) AS member
                                        WHERE d ? member);
        d := d - state.detail_members();
    END IF;
    IF state.is_stamped(d, NEW.modify_index, OLD.modify_index) IS NOT TRUE THEN
        d := state.stamp(d, OLD.document, true);
    END IF;

    NEW.document := d;
    NEW.id := (d->>'ID')::uuid;
    NEW.create_index := (d->'CreateIndex')::bigint;
    NEW.modify_index := (d->'ModifyIndex')::bigint;
    NEW.written_index := state.write_index();
    NEW.create_time := coalesce((d->'CreateTime')::bigint, 0);
    NEW.modify_time := coalesce((d->'ModifyTime')::bigint, 0);
    NEW.namespace := d->>'Namespace';
    NEW.job_id := coalesce(d->>'JobID', '');
    NEW.task_group := coalesce(d->>'TaskGroup', '');
    NEW.node_id := coalesce(d->>'NodeID', '');
    NEW.deployment_id := coalesce(d->>'DeploymentID', '');
    NEW.name := coalesce(d->>'Name', '');
    NEW.eval_id := coalesce(d->>'EvalID', '');
    NEW.client_status := coalesce(d->>'ClientStatus', '');
    NEW.desired_status := coalesce(d->>'DesiredStatus', '');
    NEW.finish_time := CASE WHEN state.has_finished(NEW.client_status)
                            THEN coalesce(OLD.finish_time, NEW.modify_time) END;
    NEW.stub := state.stub(d, NEW.job_type, NEW.job_version);
    -- No two committed versions of a row have the same written_index, so this also stands for the
    -- members that a list appends to the stub.
    NEW.stub_digest := hashtextextended(NEW.stub, NEW.written_index);
    RETURN NEW;
END $$;

CALL state.serve_table('allocs', 'prepare_alloc');
