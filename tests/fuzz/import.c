/* Any bytes, as a file to import, give the same records and the same verdict however they are cut
 * into pieces. Each record then meets the checks of an allocation and of a service. */
#include "ingest/json_digest.h"
#include "ingest/record_source.h"
#include "ingest/splitter.h"
#include "model/alloc/service_registration.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool take(const char *text, void *transcript, GError **error)
{
    g_autoptr(Json) record = js_parse(text);
    JsonMember job;
    g_assert(!json_digest_member(text, "Job", &job) || js_has(record, "Job"));
    const Digest digest = json_digest(text);
    g_string_append(transcript, digest.hex);
    g_string_append(transcript, js_text(record));
    RecordSource source;
    return js_member(record, "ServiceName") ? service_normalize(record, error)
                                            : record_source_normalize(record, &source, error);
}

static GString *read_in_pieces(const char *text, size_t size, size_t piece)
{
    GString *transcript = g_string_new(NULL);
    g_autoptr(Splitter) splitter = splitter_new_for_text(take, transcript);
    g_autoptr(GError) error = NULL;
    bool accepted = true;
    for (size_t at = 0; accepted && at < size; at += piece)
        accepted = splitter_feed(splitter, text + at, MIN(piece, size - at), &error);
    accepted = accepted && splitter_finish(splitter, &error);
    g_assert(accepted == !error);
    g_assert(accepted || error_status(error) < ERR_INTERNAL);
    return g_string_append(transcript, accepted ? "accepted" : "refused");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) whole = read_in_pieces((const char *)data, size, size);
    g_autoptr(GString) cut = read_in_pieces((const char *)data, size, 1 + size % 7);
    g_assert(g_string_equal(whole, cut));
    return 0;
}
