-- The children of one parameterized or periodic job store what they have in common once. Copies
-- that exist stay whole. See sql/allocs/job_copies.sql.

CREATE TABLE state.job_templates (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest   bytea NOT NULL UNIQUE,
    document jsonb COMPRESSION lz4 NOT NULL
);

ALTER TABLE state.job_copies RENAME TO job_variants;
ALTER TABLE state.job_variants ADD template bigint REFERENCES state.job_templates;
COMMENT ON COLUMN state.job_variants.document IS 'The members that its template lacks, or all.';
COMMENT ON COLUMN state.job_variants.digest IS 'Of the whole job.';
CREATE INDEX job_variants_by_template ON state.job_variants (template) WHERE template IS NOT NULL;

-- Each distinct job that an allocation embeds, whole.
CREATE VIEW state.job_copies AS
SELECT id, digest, priority, modify_index,
       CASE WHEN template IS NULL THEN document
            ELSE (SELECT t.document FROM state.job_templates AS t WHERE t.id = v.template) || document
       END AS document
  FROM state.job_variants AS v;
