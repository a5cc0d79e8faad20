/* An HTTP reply. A handler fills it in; once finished it never changes, and threads may share it.
 */
#pragma once
#include "base/topic.h"
#include "http/request.h"

typedef enum {
    INDEX_NONE,
    INDEX_WRITTEN, /* the index of a write */
    INDEX_READ,    /* the index of a read, which a client can wait on */
} IndexKind;

typedef struct {
    int status;
    const char *content_type; /* NULL with no body */
    GString *headers;         /* whole lines; once finished, the CGI head but for its stamp */
    GPtrArray *chunks;        /* of GBytes: the body so far; once finished, all of it */
    GString *body;            /* what follows the chunks; NULL once finished */
    size_t size;              /* of the chunks */
    bool is_indented_late;    /* the chunks are compact, and whoever sends them indents them */
    GError *overflow;         /* set once the body has found no room, and has been dropped */
    size_t overhead;          /* what the reply memory counts for it besides its chunks */
    IndexKind index_kind;
    int64_t index;
    bool unseen;         /* the client cannot have had this answer, whatever its index says */
    bool is_mirrored;    /* its index is Nomad's, which knows nothing of the counter's gaps */
    bool is_partial;     /* the mirror does not hold all that it rests on */
    bool is_handed_over; /* nginx takes the request to Nomad, and reports how that ends */
    GPtrArray *topics;   /* the full names of those that could change this answer */

    /* Its index is an imported record's, which was written here later. A client whose index is
     * higher needs an answer of its own, from a handler that is given that index. */
    bool has_foreign_index;
    uint32_t checksum; /* of the finished body of a read, or of what reply_identify was given */
    bool is_identified;

    /* For the cache. */
    TopicSet index_tables; /* it reports the highest index of these tables, if any */
    int64_t good_until;    /* by clock_now, if time alone can change it; otherwise 0 */
    int senders;           /* the loop's count of connections that are being sent it */

    /* A segment of a stream. */
    bool goes_on, has_more;
    int64_t cursor;
} Reply;

/* What a reply's head says of the moment at which it is sent. */
typedef struct {
    int64_t index;
    int64_t lag;        /* of a mirror, in nanoseconds */
    bool is_leaderless; /* the mirror cannot tell that it is up to date */
} Stamp;

enum { STAMP_SIZE = 128 };

/* Writes those header lines, and gives their length. */
size_t reply_stamp(const Reply *reply, Stamp stamp, char lines[STAMP_SIZE]);

/* 200, with no body. */
Reply *reply_new(void);
Reply *reply_ref(Reply *reply);
void reply_unref(Reply *reply);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reply, reply_unref)

/* Appends valid JSON, or a part of it that cuts no string, to the body. */
void reply_json(Reply *reply, const char *json);

/* As reply_json, for compact JSON that many replies may hold, and none copies. Takes it.
 * It must come from reply_memory_copy. */
void reply_share(Reply *reply, GBytes *json);

/* Names bytes that determine the whole body, so that the body need not be summed. */
void reply_identify(Reply *reply, const void *bytes, size_t size);

/* Bytes that a header cannot carry are percent-encoded. */
void reply_header(Reply *reply, const char *name, const char *value);

void reply_read_at(Reply *reply, int64_t index);

/* As reply_read_at, where that is the highest index of these tables. It then rises with theirs,
 * while the reply stays cached. */
void reply_read_tables_at(Reply *reply, TopicSet tables, int64_t index);

void reply_written_at(Reply *reply, int64_t index);

/* Names a topic whose change could change this answer. `key` is as for topic_format. */
void reply_watch(Reply *reply, Topic topic, const char *key);

/* Makes it a segment of a stream of JSON lines. The handler is run again, from that cursor, when a
 * topic changes; or with `has_more` at once. */
void reply_stream(Reply *reply, int64_t cursor, bool has_more);

void reply_redirect(Reply *reply, const char *location);

/* Replaces what the reply holds. A 404 keeps its index and topics: a client may wait for the thing
 * to appear. */
void reply_fail(Reply *reply, int status, const char *message);

/* Applies `pretty` and gzip, and completes the head. `request` is NULL if it could not be read.
 * A reply that has found no room in the reply memory becomes a 503. */
void reply_finish(Reply *reply, const Request *request);
