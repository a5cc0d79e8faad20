/* Cuts a stream of JSON into records: the objects at its top level, and those in top-level arrays.
 * It holds one record at a time, however the stream is laid out and however it arrives. */
#pragma once
#include "base/json/tree.h"

/* Of a record's text, and of its parsed values. A line of the event stream that holds too many is
 * cut further, and each of its events is then a record. */
#define SPLITTER_MAX_RECORD_MIB 64
#define SPLITTER_MAX_TREE_MIB 128

typedef struct Splitter Splitter;

/* Borrows the record, and may change it. */
typedef bool (*RecordHandler)(Json *record, void *data, GError **error);

Splitter *splitter_new(RecordHandler handler, void *data);

/* For a handler that parses the record itself. It borrows the text, as js_check gives it. */
typedef bool (*RecordTextHandler)(const char *text, void *data, GError **error);
Splitter *splitter_new_for_text(RecordTextHandler handler, void *data);

/* From now on a record that is at fault or too large is no error: `reporter` hears why, with the
 * handler's data, and the next one is read. */
typedef void (*SkipReporter)(const char *cause, void *data);
void splitter_skip_bad_records(Splitter *splitter, SkipReporter reporter);

void splitter_free(Splitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Splitter, splitter_free)

/* An error in the input, the handler's ERR_INVALID included, starts with its place:
 * "line 3, column 5 (record 2): ". After any error the splitter can only be freed. */
G_GNUC_WARN_UNUSED_RESULT
bool splitter_feed(Splitter *splitter, const char *bytes, size_t size, GError **error);

/* Fails if the stream has ended in the middle of something. */
G_GNUC_WARN_UNUSED_RESULT bool splitter_finish(Splitter *splitter, GError **error);
