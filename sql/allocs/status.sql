-- An allocation's statuses. The public views call these functions, so they call no others: a reload
-- would drop those, and the views with them.

-- The same as status_has_finished in C, and as the predicate of the index allocs_unfinished.
-- The planner matches it to that index only if it compares in the column's collation.
CREATE OR REPLACE FUNCTION state.has_finished(client_status text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN client_status COLLATE "C" IN ('complete', 'failed', 'lost');

-- These two give a status as the views' enums have it: 'other' if allocd does not know it, and NULL
-- if the record has none.
CREATE OR REPLACE FUNCTION state.client_status(given text) RETURNS allocd.client_status
LANGUAGE sql STABLE
RETURN (CASE WHEN given IN ('pending', 'running', 'complete', 'failed', 'lost', 'unknown') THEN given
             WHEN given <> '' THEN 'other' END)::allocd.client_status;

CREATE OR REPLACE FUNCTION state.desired_status(given text) RETURNS allocd.desired_status
LANGUAGE sql STABLE
RETURN (CASE WHEN given IN ('run', 'stop', 'evict') THEN given
             WHEN given <> '' THEN 'other' END)::allocd.desired_status;
