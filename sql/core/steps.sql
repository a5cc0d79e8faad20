-- Bounded writes. A transaction that holds the counter holds up every other write, so it touches a
-- bounded number of rows. Larger work is a series of steps, each a transaction of its own, and what
-- is left to do is in the tables, so that any worker can take the next step.
--
-- A step's queries must stay cheap whatever the statistics say, and those lag far behind a large
-- write. So a step finds its rows by key, and wraps any other condition in `IS TRUE`, which keeps
-- the planner from using that condition's index.
--
-- Writers lock in one order: the turn for a step, then the counter, then rows.

CREATE FUNCTION state.step_rows() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 100;
COMMENT ON FUNCTION state.step_rows IS
    'The most records of one kind that a step writes. The same as STEP_ROWS in src/db/step.h.';

CREATE FUNCTION state.step_bytes() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 1 << 20;
COMMENT ON FUNCTION state.step_bytes IS
    'A step takes no further record once it has this much. The same as STEP_BYTES in src/db/step.h.';

CREATE FUNCTION state.begin_step(above bigint DEFAULT 0) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    -- One that holds the counter must not wait for the turn, whose holder may be waiting for it.
    IF state.held_index() IS NULL THEN
        LOCK state.step_queue IN SHARE UPDATE EXCLUSIVE MODE;
    END IF;
    RETURN state.write_index(above);
END $$;
COMMENT ON FUNCTION state.begin_step IS
    'As state.write_index, for a step. Steps take turns before they queue for the counter, so a '
    'caller''s small write waits for at most one, however much large work is under way.';
