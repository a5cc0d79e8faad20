-- Bounded writes. A transaction that holds the counter holds up every other write, so it touches a
-- bounded number of rows. Larger work is a series of steps, each a transaction of its own, and what
-- is left to do is in the tables, so that any worker can take the next step.
--
-- Writers lock in one order: the turn for a step, then the counter, then rows.

CREATE FUNCTION state.step_rows() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 200;
COMMENT ON FUNCTION state.step_rows IS
    'The most records of one kind that a step writes. The same as STEP_ROWS in src/db/step.h.';

CREATE FUNCTION state.begin_step(above bigint DEFAULT 0) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM state.counter WHERE taken_by = pg_current_xact_id()) THEN
        PERFORM pg_advisory_xact_lock('state.counter'::regclass::integer, 1);
    END IF;
    RETURN state.write_index(above);
END $$;
COMMENT ON FUNCTION state.begin_step IS
    'As state.write_index, for a step. Steps take turns before they queue for the counter, so a '
    'caller''s small write waits for at most one, however much large work is under way.';
