-- What workers have counted, summed here so that any of them reports the same. None of it is worth a
-- write to the log: after a crash the counters start again, as Prometheus expects.

CREATE UNLOGGED TABLE state.counters (
    series text COLLATE "C" PRIMARY KEY,
    value  numeric NOT NULL
);

CREATE UNLOGGED TABLE state.gauges (
    worker uuid PRIMARY KEY,
    at     timestamptz NOT NULL,
    series jsonb NOT NULL
);

-- When the latest token of each identity expires. The token itself is never stored.
CREATE UNLOGGED TABLE state.identity_expiries (
    alloc_id   uuid NOT NULL,
    identity   text NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (alloc_id, identity)
);
