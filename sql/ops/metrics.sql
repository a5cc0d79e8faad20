-- Adding up the workers' metrics and printing them in Prometheus's text format, and the probes of a
-- worker's health.

CREATE FUNCTION state.add_to_counters(gained jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state.counters AS c SELECT key, value::numeric FROM jsonb_each(gained) ORDER BY key
        ON CONFLICT (series) DO UPDATE SET value = c.value + excluded.value WHERE excluded.value <> 0;
END $$;

CREATE FUNCTION api.forwarded(gained jsonb, statuses jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.add_to_counters(gained);
    PERFORM state.note_nomads_answers(statuses);
END $$;
COMMENT ON FUNCTION api.forwarded IS 'Records what nginx has told of the requests that went to Nomad.';

CREATE FUNCTION api.metrics_add(reporter uuid, gained jsonb, readings jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state.add_to_counters(gained);
    DELETE FROM state.gauges WHERE at < now() - interval '15 s';
    INSERT INTO state.gauges VALUES (reporter, now(), readings)
        ON CONFLICT (worker) DO UPDATE SET at = excluded.at, series = excluded.series;
    DELETE FROM state.identity_expiries AS e
     WHERE NOT EXISTS (SELECT FROM state.allocs
                        WHERE id = e.alloc_id AND NOT state.has_finished(client_status));
END $$;

CREATE FUNCTION state.metric_series() RETURNS TABLE (series text, value numeric) LANGUAGE sql AS $$
    SELECT c.series, c.value FROM state.counters AS c
     UNION ALL
    SELECT r.key, sum(r.value::numeric) FROM state.gauges AS g, jsonb_each(g.series) AS r GROUP BY 1
     UNION ALL
    SELECT 'allocd_workers', count(*) FROM state.gauges
     UNION ALL
    SELECT format('allocd_nodes{status="%s"}', status), count(*) FROM state.nodes GROUP BY status
     UNION ALL
    SELECT 'allocd_notification_queue_ratio', pg_notification_queue_usage()::numeric
     UNION ALL
    SELECT 'allocd_mirror_lag_seconds', extract(epoch FROM clock_timestamp() - contact_at) FROM state.mirror
     UNION ALL
    SELECT 'allocd_history_gaps_total', (SELECT count(*) FROM state.history_gaps) FROM state.mirror
     UNION ALL
    SELECT 'allocd_identity_nearest_expiry_seconds', round((min(expires_at) - state.now_ns()) / 1e9, 3)
      FROM state.identity_expiries HAVING count(*) > 0
$$;

CREATE FUNCTION api.metrics_text(OUT body text) LANGUAGE sql AS $$
    SELECT string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n%4$s', family, help, kind, lines), '')
      FROM (VALUES
        ('allocd_requests_total', 'counter', 'Requests answered, by route and class of status.'),
        ('allocd_forwarded_total', 'counter', 'Those of the requests that went to a mirrored Nomad.'),
        ('allocd_request_seconds', 'histogram', 'Time to answer a request that did not wait.'),
        ('allocd_database_call_seconds', 'histogram', 'Time that a call to the database took.'),
        ('allocd_cache_hits_total', 'counter', 'Reads answered from the cache.'),
        ('allocd_cache_misses_total', 'counter', 'Reads that the cache could have answered, and did not.'),
        ('allocd_cache_bytes', 'gauge', 'Size of the caches of all workers.'),
        ('allocd_reply_bytes', 'gauge', 'All that workers hold for replies, cached or not.'),
        ('allocd_waiters', 'gauge', 'Blocking queries and subscribers that are waiting.'),
        ('allocd_workers', 'gauge', 'Workers that have reported in the last 15 seconds.'),
        ('allocd_nodes', 'gauge', 'Nodes, by status.'),
        ('allocd_tokens_signed_total', 'counter', 'Workload identities signed.'),
        ('allocd_signature_checks_total', 'counter', 'Signatures of workload identities checked.'),
        ('allocd_identity_nearest_expiry_seconds', 'gauge', 'Time until a live identity expires.'),
        ('allocd_mirror_lag_seconds', 'gauge', 'Time since the mirror was known to be up to date.'),
        ('allocd_history_gaps_total', 'counter', 'Spans in which the mirror may have missed states.'),
        ('allocd_notification_queue_ratio', 'gauge', 'How full the queue behind NOTIFY is.')
      ) AS known (family, kind, help)
      JOIN (SELECT regexp_replace(split_part(series, '{', 1), '_(bucket|sum|count)$', '') AS family,
                   string_agg(format(E'%s %s\n', series, trim_scale(round(value, 6))), ''
                              ORDER BY regexp_replace(series, 'le=.*', ''),
                                       replace(substring(series FROM 'le="(.*)"'), '+Inf', 'Infinity')::float8)
                       AS lines
              FROM state.metric_series() GROUP BY 1) AS measured USING (family)
$$;

CREATE FUNCTION api.health(OUT index bigint) LANGUAGE sql STABLE AS $$
    SELECT last_index FROM state.counter
$$;

CREATE FUNCTION api.notify_probe() RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('allocd', '') $$;
