-- The file that a job was last submitted from.
CREATE TABLE state.job_sources (
    namespace text COLLATE "C" NOT NULL,
    job_id    text COLLATE "C" NOT NULL,
    document  jsonb COMPRESSION lz4 NOT NULL,
    PRIMARY KEY (namespace, job_id),
    FOREIGN KEY (namespace, job_id) REFERENCES state.jobs ON UPDATE CASCADE ON DELETE CASCADE
);
