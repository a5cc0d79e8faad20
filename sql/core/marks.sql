-- Marks: how far a pass over a table has come, so that the next step, on any worker, goes on from
-- there. A pass that begins at its mark reads neither what it has kept nor the index entries of what
-- it has deleted. Only the holder of a pass's lock sets its mark.

CREATE FUNCTION state.mark(wanted text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT place FROM state.marks WHERE name = wanted), 0);
END $$;

CREATE FUNCTION state.set_mark(wanted text, given bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given <> state.mark(wanted) THEN
        INSERT INTO state.marks VALUES (wanted, given) ON CONFLICT (name) DO UPDATE SET place = given;
    END IF;
END $$;
COMMENT ON FUNCTION state.set_mark IS 'NULL leaves the mark where it is.';

CREATE FUNCTION state.lock_pass(pass regclass, waits boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF waits THEN
        PERFORM pg_advisory_xact_lock(pass::integer, 0);
    END IF;
    RETURN pg_try_advisory_xact_lock(pass::integer, 0);
END $$;
COMMENT ON FUNCTION state.lock_pass IS
    'Lets one worker at a time take a step of the pass that a table names. Unless it `waits`, it is '
    'false while another does. Call it before state.begin_step.';
