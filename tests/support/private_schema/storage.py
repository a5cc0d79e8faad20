"""What the tables take on disk."""


def bytes_by_table(db):
    """After VACUUM FULL: each table's heap, TOAST and indexes, with those of its partitions."""
    db.sql("VACUUM FULL")
    return {table: tuple(map(int, sizes)) for table, *sizes in db.sql("""
        SELECT (SELECT relname FROM pg_class WHERE oid = coalesce(pg_partition_root(c.oid), c.oid)),
               sum(pg_table_size(oid) - toast), sum(toast), sum(pg_indexes_size(oid))
          FROM pg_class AS c,
               coalesce(pg_total_relation_size(nullif(reltoastrelid, 0)), 0) AS toast
         WHERE relnamespace = 'state'::regnamespace AND relkind = 'r' GROUP BY 1""")}


def bytes_of_job_copies(db):
    """Of their documents, as stored."""
    (size,), = db.sql("""
        SELECT coalesce(sum(size), 0)
          FROM (SELECT pg_column_size(document) FROM state.job_variants UNION ALL
                SELECT pg_column_size(document) FROM state.job_templates) AS s (size)""")
    return size


def prune_changes(db):
    """As a worker does once a minute."""
    db.sql("SELECT api.changes_prune()")
