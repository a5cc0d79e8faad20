-- The records of a deleted namespace get a name of their own, such as `prod~3`, so that a later
-- namespace `prod` has none of them. See sql/acl/deleted_namespaces.sql.

CREATE TABLE state.deleted_namespaces (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name      text COLLATE "C" NOT NULL,
    archive   text COLLATE "C" NOT NULL UNIQUE GENERATED ALWAYS AS (name || '~' || id::text) STORED,
    is_moving boolean NOT NULL -- some of its records may still be under `name`
);
CREATE INDEX deleted_namespaces_by_name ON state.deleted_namespaces (name, id);
CREATE UNIQUE INDEX deleted_namespaces_moving ON state.deleted_namespaces (name) WHERE is_moving;

ALTER TABLE state.namespaces ADD CONSTRAINT name_is_no_archive CHECK (strpos(name, '~') = 0);

CREATE INDEX history_by_namespace ON state.alloc_history (namespace);
CREATE INDEX task_events_by_namespace ON state.task_events (namespace);
CREATE INDEX audit_by_namespace ON state.audit (namespace);

-- For a condition on `namespace` in the views, where it is this expression. Without statistics the
-- planner takes any namespace for one row in 200.
CREATE INDEX allocs_by_namespace_name ON state.allocs (split_part(namespace, '~', 1));
CREATE INDEX collected_by_namespace_name ON state.collected_allocs (split_part(namespace, '~', 1));
CREATE INDEX services_by_namespace_name ON state.services (split_part(namespace, '~', 1), name);
CREATE STATISTICS state.history_namespaces ON split_part(namespace, '~', 1) FROM state.alloc_history;
CREATE STATISTICS state.task_event_namespaces ON split_part(namespace, '~', 1) FROM state.task_events;
CREATE STATISTICS state.audit_namespaces ON split_part(namespace, '~', 1) FROM state.audit;

-- The rest archives what earlier deletions left. A record is a deleted namespace's if no namespace
-- has its name now, or if it was stored before the one that has.

-- A mirrored namespace is as old as Nomad says, in Nomad's indexes.
CREATE TEMPORARY VIEW births AS
SELECT name, create_index, (document#>>'{Verbatim,CreateIndex}')::bigint AS nomad_index
  FROM state.namespaces;

-- An imported record has Nomad's indexes, so history tells when it came here.
CREATE TEMPORARY TABLE old_allocs AS
SELECT a.id, a.namespace
  FROM (SELECT id, namespace, imported, create_index, written_index, client_status FROM state.allocs
         UNION ALL
        SELECT id, namespace, imported, create_index, written_index, 'complete'
          FROM state.collected_allocs) AS a
  LEFT JOIN births AS b ON b.name = a.namespace
 WHERE a.namespace <> 'default'
   AND (a.imported OR a.client_status IN ('complete', 'failed', 'lost'))
   AND CASE WHEN b.name IS NULL THEN true
            WHEN NOT a.imported THEN a.create_index < b.create_index
            WHEN b.nomad_index IS NOT NULL THEN a.create_index < b.nomad_index
            ELSE least(a.written_index,
                       (SELECT min(index) FROM state.alloc_history
                         WHERE alloc_id = a.id AND namespace = a.namespace)) < b.create_index END;

-- Pruning may have taken an allocation's last row before its history.
INSERT INTO old_allocs
SELECT h.alloc_id, h.namespace
  FROM state.alloc_history AS h LEFT JOIN births AS b ON b.name = h.namespace
 WHERE h.namespace <> 'default'
   AND NOT EXISTS (SELECT FROM state.allocs WHERE id = h.alloc_id)
   AND NOT EXISTS (SELECT FROM state.collected_allocs WHERE id = h.alloc_id)
 GROUP BY h.alloc_id, h.namespace, b.create_index
HAVING b.create_index IS NULL OR min(h.index) < b.create_index;

-- A job that was registered again in the new namespace, or that runs there, is the new one's.
CREATE TEMPORARY TABLE old_jobs AS
SELECT j.namespace, j.id
  FROM state.jobs AS j LEFT JOIN births AS b ON b.name = j.namespace
 WHERE j.namespace <> 'default'
   AND (b.name IS NULL
        OR j.create_index < b.create_index
           AND (j.stopped OR (j.document->'JobModifyIndex')::bigint < b.create_index))
   AND NOT EXISTS (SELECT FROM state.allocs AS a
                    WHERE a.namespace = j.namespace AND a.job_id = j.id AND NOT a.imported
                      AND a.id NOT IN (SELECT id FROM old_allocs))
   AND NOT EXISTS (SELECT FROM state.evals AS e
                    WHERE e.namespace = j.namespace AND e.job_id = j.id
                      AND e.create_index >= b.create_index
                      AND e.document->>'TriggeredBy' = 'job-register');

CREATE TEMPORARY TABLE old_evals AS
SELECT e.id, e.namespace
  FROM state.evals AS e LEFT JOIN births AS b ON b.name = e.namespace
 WHERE e.namespace <> 'default'
   AND (b.name IS NULL OR e.create_index < b.create_index
        OR (e.namespace, e.job_id) IN (TABLE old_jobs));

INSERT INTO state.deleted_namespaces (name, is_moving)
SELECT name, name NOT IN (SELECT name FROM births)
  FROM (SELECT namespace FROM old_allocs UNION SELECT namespace FROM old_jobs
         UNION SELECT namespace FROM old_evals
         UNION (SELECT namespace FROM state.services UNION SELECT namespace FROM state.jobs
                 UNION SELECT namespace FROM state.variables EXCEPT SELECT name FROM births)
       ) AS left_behind (name)
 WHERE name <> 'default' ORDER BY name;

-- The triggers are those of the release before, which would take each move for a change.
DO $$
DECLARE
    part record;
BEGIN
    FOR part IN VALUES ('allocs', 'id', 'old_allocs'), ('collected_allocs', 'id', 'old_allocs'),
                       ('alloc_history', 'alloc_id', 'old_allocs'),
                       ('task_events', 'alloc_id', 'old_allocs'), ('audit', 'alloc_id', 'old_allocs'),
                       ('services', 'alloc_id', 'old_allocs'), ('evals', 'id', 'old_evals'),
                       ('jobs', 'id', 'old_jobs')
    LOOP
        EXECUTE format($move$
            ALTER TABLE state.%1$I DISABLE TRIGGER USER;
            UPDATE state.%1$I AS t SET namespace = d.archive %4$s
              FROM %3$I AS o JOIN state.deleted_namespaces AS d ON d.name = o.namespace
             WHERE t.%2$I = o.id AND t.namespace = o.namespace;
            ALTER TABLE state.%1$I ENABLE TRIGGER USER
        $move$, part.column1, part.column2, part.column3, CASE part.column1 WHEN 'jobs' THEN
            $job$, document = document || jsonb_build_object('Namespace', d.archive)$job$ END);
    END LOOP;
END $$;

ALTER TABLE state.evals DISABLE TRIGGER USER;
UPDATE state.evals SET status = 'canceled', document = document || '{"Status": "canceled"}'
 WHERE status IN ('pending', 'blocked') AND id IN (SELECT id FROM old_evals);
ALTER TABLE state.evals ENABLE TRIGGER USER;

DROP TABLE old_allocs, old_jobs, old_evals;
DROP VIEW births;

-- Autovacuum would gather the new statistics only after a tenth of a table had changed. An empty
-- table is left alone, since plans made for one that is known to be empty are slow once it fills.
DO $$
DECLARE
    part text;
    has_rows boolean;
BEGIN
    FOREACH part IN ARRAY '{allocs, collected_allocs, services, alloc_history, task_events,
                            audit}'::text[] LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM state.%I)', part) INTO has_rows;
        IF has_rows THEN
            EXECUTE format('ANALYZE state.%I', part);
        END IF;
    END LOOP;
END $$;
