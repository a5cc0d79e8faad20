-- An import stages its records in a file of its own, and sends each step's records with its call.
-- These tables were empty between transactions. The functions that go with them are loaded again.

DROP TABLE state.staged_allocs, state.staged_jobs, state.staged_services, state.staged_task_states
    CASCADE;
