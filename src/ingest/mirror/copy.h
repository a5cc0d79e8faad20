/* The state of following Nomad through one subscription to its events. One thread has it. */
#pragma once
#include "ingest/mirror/feed.h"
#include "ingest/mirror/progress.h"
#include "ingest/mirror/readable.h"

typedef struct {
    const Upstream *upstream;
    Db *db;
    HttpClient *client;
    Getters *getters;
    Feed *feed;

    Readable readable;
    Progress progress;
    bool must_reopen; /* the failure at hand only calls for a new subscription */
    bool went_back;   /* Nomad was restored, so a record here may be ahead of it */

    int64_t highest_index;    /* of any table, as Nomad last gave it */
    int64_t stopped_at;       /* the last index at which a job was stopped, and not purged */
    int losses;               /* of something in the stream that could not be read */
    bool may_lack_events;     /* since the nodes were last compared */
    int64_t resumes_at;       /* the events before this index were stored before */
    bool has_one_stream;      /* several give no order, so each batch is a break */
    bool is_unproven;         /* Nomad has changed, and no event has shown that none was lost */
    bool has_open_gap;        /* one is recorded, and covers what the next comparison finds */
    bool has_stray_namespace; /* a record has named one that Nomad does not list */

    /* Sets of record keys, and of namespaces. */
    GHashTable *touched[TABLE_COUNT]; /* to fetch; a job whole only if the value is set */
    GHashTable *lacking[TABLE_COUNT]; /* those of which a record is left out */
} Copy;

/* The index of one of Nomad's tables now, or 0 if the token may read none of it; -1 on failure. */
int64_t copy_probe(Copy *copy, TableId id, GError **error);

/* A namespace for nomad_probe, or NULL if the token may read the table in none. The caller frees
 * it.
 */
char *copy_probe_namespace(const Copy *copy, TableId id);

/* Records that history may lack states from when the copy was last whole up to this index. */
G_GNUC_WARN_UNUSED_RESULT
bool copy_note_gap(Copy *copy, const char *cause, int64_t up_to, GError **error);

/* A record could not be stored, so Nomad must answer for its namespace. */
void copy_note_left_out(Copy *copy, TableId id, const char *namespace);

/* Fails, with `must_reopen`. */
bool copy_reopen(Copy *copy, const char *why, GError **error);
