/* An HTTP reply. A handler fills it in; once finished it never changes, and threads may share it.
 */
#pragma once
#include "http/request.h"

typedef enum {
    INDEX_NONE,
    INDEX_WRITTEN, /* the index of a write */
    INDEX_READ,    /* the index of a read, which a client can wait on */
} IndexKind;

typedef struct {
    int status;
    const char *content_type; /* NULL with no body */
    GString *headers;         /* whole lines; once finished, the complete CGI head */
    GString *body;
    IndexKind index_kind;
    int64_t index;
    bool unseen;       /* the client cannot have had this answer, whatever its index says */
    GPtrArray *topics; /* what could change this answer; see sql/api/changes.sql */
} Reply;

/* 200, with no body. */
Reply *reply_new(void);
Reply *reply_ref(Reply *reply);
void reply_unref(Reply *reply);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reply, reply_unref)

/* Appends valid JSON, or a piece of it that cuts no string, to the body. */
void reply_json(Reply *reply, const char *json);

/* Bytes that a header cannot carry are percent-encoded. */
void reply_header(Reply *reply, const char *name, const char *value);

void reply_read_at(Reply *reply, int64_t index);
void reply_written_at(Reply *reply, int64_t index);

/* Names a topic whose change could change this answer. */
void reply_watch(Reply *reply, const char *format, ...) G_GNUC_PRINTF(2, 3);

void reply_redirect(Reply *reply, const char *location);

/* Replaces what the reply holds. A 404 keeps its index and topics: a client may wait for the thing
 * to appear. */
void reply_fail(Reply *reply, int status, const char *message);

/* Applies `pretty` and gzip, and completes the head. `request` is NULL if it could not be read. */
void reply_finish(Reply *reply, const Request *request);
