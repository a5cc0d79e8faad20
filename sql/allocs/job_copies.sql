-- The jobs that allocations embed. Each distinct one is stored once, and the view state.job_copies
-- gives it whole. The child of a parameterized or periodic job differs from its siblings in a few
-- members, so it stores only those, as a variant of a template that holds the rest.

CREATE FUNCTION state.variant_members() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{CreateIndex, DispatchIdempotencyToken, ID, JobModifyIndex, Meta, ModifyIndex, Name,
         NomadTokenID, Payload, Priority, Stable, Status, Stop, SubmitTime, Version}'::text[];
COMMENT ON FUNCTION state.variant_members IS
    'The members in which siblings may differ, and those that columns of state.job_variants follow.';

CREATE FUNCTION state.job_digest(job jsonb) RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(job::text, 'UTF8'));

CREATE FUNCTION state.job_template(common jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    wanted bytea := state.job_digest(common);
    template bigint := (SELECT id FROM state.job_templates WHERE digest = wanted);
BEGIN
    IF template IS NULL THEN
        INSERT INTO state.job_templates (digest, document) VALUES (wanted, common)
        RETURNING id INTO template;
    END IF;
    RETURN template;
END $$;

CREATE FUNCTION state.job_copy(job jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    wanted bytea := state.job_digest(job);
    copy bigint := (SELECT id FROM state.job_variants WHERE digest = wanted);
    common jsonb;
BEGIN
    IF copy IS NOT NULL OR job IS NULL THEN
        RETURN copy;
    END IF;
    IF job->>'ParentID' <> '' THEN
        common := job - state.variant_members();
        job := job - ARRAY(SELECT jsonb_object_keys(common));
    END IF;
    INSERT INTO state.job_variants (digest, document, template)
    VALUES (wanted, job, CASE WHEN common IS NOT NULL THEN state.job_template(common) END)
    RETURNING id INTO copy;
    RETURN copy;
END $$;
COMMENT ON FUNCTION state.job_copy IS
    'The copy with this content, made if need be. The caller holds the counter.';

CREATE FUNCTION state.drop_unused_copies(copies bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    templates bigint[];
BEGIN
    WITH dropped AS (
        DELETE FROM state.job_variants AS v
         WHERE id = ANY (copies)
           AND NOT EXISTS (SELECT FROM state.allocs WHERE job_copy = v.id OFFSET 0)
           AND NOT EXISTS (SELECT FROM state.collected_allocs WHERE job_copy = v.id OFFSET 0)
        RETURNING template)
    SELECT array_agg(DISTINCT template) INTO templates FROM dropped WHERE template IS NOT NULL;
    IF templates IS NOT NULL THEN
        DELETE FROM state.job_templates AS t
         WHERE id = ANY (templates)
           AND NOT EXISTS (SELECT FROM state.job_variants WHERE template = t.id OFFSET 0);
    END IF;
END $$;
COMMENT ON FUNCTION state.drop_unused_copies IS
    'Deletes those of the copies that no allocation has. The caller holds the counter.';

CREATE FUNCTION state.refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a job copy never changes: point the allocation at state.job_copy(new job)';
END $$;
CREATE TRIGGER refuse_edit BEFORE UPDATE ON state.job_variants EXECUTE FUNCTION state.refuse_edit();
CREATE TRIGGER refuse_edit BEFORE UPDATE ON state.job_templates EXECUTE FUNCTION state.refuse_edit();
