-- The start of every load of the functions, and small helpers that the other files share. All
-- private functions are dropped here and made anew, so that one that is deleted from these files
-- does not stay in the database. The allocd schema, and the functions that its views call, are
-- replaced in place, so that what administrators built on them stays.

DROP SCHEMA IF EXISTS api CASCADE;

DO $$
DECLARE
    routines text := (
        SELECT string_agg(p.oid::regprocedure::text, ', ')
          FROM pg_proc AS p
         WHERE p.pronamespace = 'state'::regnamespace
           AND NOT EXISTS (SELECT FROM pg_depend AS d
                            WHERE d.refobjid = p.oid
                              AND d.classid NOT IN ('pg_proc'::regclass, 'pg_trigger'::regclass)));
BEGIN
    IF routines IS NOT NULL THEN
        EXECUTE format('DROP ROUTINE %s CASCADE', routines);
    END IF;
END $$;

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

CREATE OR REPLACE FUNCTION state.content_hash(content jsonb) RETURNS text
LANGUAGE sql STABLE RETURN encode(sha256(convert_to(content::text, 'UTF8')), 'base64');
COMMENT ON FUNCTION state.content_hash IS 'The Hash member of a token, a policy or a namespace.';

CREATE OR REPLACE FUNCTION state.now_ns() RETURNS bigint
LANGUAGE sql VOLATILE RETURN (extract(epoch FROM clock_timestamp()) * 1e9)::bigint;

CREATE OR REPLACE FUNCTION state.to_timestamp(nanoseconds bigint) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN timestamptz 'epoch' + nullif(nanoseconds, 0) / 1000 * interval '1 microsecond';

CREATE OR REPLACE FUNCTION state.parse_time(given text) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN (substring(given FROM '^.{19}(?:\.\d{1,9})?')::timestamp
        - coalesce(substring(given FROM '[+-]\d\d:\d\d$'), '00:00')::interval) AT TIME ZONE 'UTC';
COMMENT ON FUNCTION state.parse_time IS
    'Reads RFC 3339, which allows larger offsets and longer fractions than a cast does.';
