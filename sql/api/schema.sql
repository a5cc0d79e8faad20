-- Loaded first. The api schema is made anew, so that no function outlives its text. Objects in
-- the other schemas are replaced in place, so that what administrators built on them stays.

DROP SCHEMA IF EXISTS api CASCADE;
CREATE SCHEMA api;
COMMENT ON SCHEMA api IS 'What workers call. Private to allocd: it may change in any release.';

CREATE FUNCTION api.schema_version(OUT version integer, OUT functions_checksum text)
LANGUAGE sql STABLE AS $$
    SELECT h.version, h.functions_checksum FROM state.schema_history AS h ORDER BY h.id DESC LIMIT 1
$$;
COMMENT ON FUNCTION api.schema_version IS
    'What is installed. Every release reads this, so its name and columns never change.';

CREATE OR REPLACE FUNCTION state.record_schema(version integer, functions_checksum text)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO state.schema_history (version, functions_checksum) VALUES ($1, $2)
$$;

CREATE OR REPLACE FUNCTION state.fail(status integer, message text)
RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'ND' || status, MESSAGE = message;
END $$;
COMMENT ON FUNCTION state.fail IS 'Raises the error that a worker answers with this HTTP status.';

CREATE OR REPLACE FUNCTION state.now_ns() RETURNS bigint
LANGUAGE sql VOLATILE RETURN (extract(epoch FROM clock_timestamp()) * 1e9)::bigint;

CREATE OR REPLACE FUNCTION state.to_timestamp(nanoseconds bigint) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN timestamptz 'epoch' + nullif(nanoseconds, 0) / 1000 * interval '1 microsecond';
