#include "ingest/ingest.h"

#include "base/log.h"
#include "ingest/stage.h"
#include "model/alloc/service_registration.h"

/* After this many new or changed rows, the planner should not have to wait for autovacuum. */
enum { ANALYZE_AFTER = 1000 };

struct Ingest {
    Db *db;
    DbTransaction *transaction;
    Stage *stage;
    int64_t skipped_events;
};

Ingest *ingest_begin(Db *db, GError **error)
{
    DbTransaction *transaction = db_begin(db, DB_WRITE, error);
    if (!transaction)
        return NULL;
    Ingest *ingest = g_new(Ingest, 1);
    *ingest = (Ingest){.db = db, .transaction = transaction, .stage = stage_new(db)};
    return ingest;
}

void ingest_free(Ingest *ingest)
{
    stage_free(ingest->stage);
    db_end(ingest->transaction);
    g_free(ingest);
}

static bool add_alloc(Ingest *ingest, Json *alloc, GError **error)
{
    RecordSource source;
    return record_source_normalize(alloc, &source, error) &&
           stage_alloc(ingest->stage, alloc, source, error);
}

static bool add_service(Ingest *ingest, Json *service, bool withdrawn, GError **error)
{
    return service_normalize(service, error) &&
           stage_service(ingest->stage, service, withdrawn, error);
}

static bool add_event(Ingest *ingest, Json *event, GError **error)
{
    const char *topic = js_string(event, "Topic");
    const bool is_alloc = g_str_equal(topic, "Allocation");
    if (!*topic)
        return fail(error, ERR_INVALID, "expected an event with a Topic");
    if (!is_alloc && !g_str_equal(topic, "Service")) {
        ingest->skipped_events++;
        return true;
    }

    /* The payload's one member is named like the topic. */
    Json *subject = js_member(js_member(event, "Payload"), topic);
    const bool withdrawn = g_str_equal(js_string(event, "Type"), "ServiceDeregistration");
    if (!js_is_object(subject))
        fail(error, ERR_INVALID, "expected an object, found %s", js_type_name(subject));
    else if (is_alloc ? add_alloc(ingest, subject, error)
                      : add_service(ingest, subject, withdrawn, error))
        return true;
    return fail_within(error, "Payload.%s", topic);
}

static bool add_events(Ingest *ingest, Json *events, GError **error)
{
    if (events && !js_is_array(events))
        return fail(error, ERR_INVALID, "Events: expected an array, found %s",
                    js_type_name(events));
    JS_EACH_ITEM (events, event)
        if (!add_event(ingest, event.value, error))
            return fail_within(error, "Events[%zu]", event.position);
    return true;
}

static bool has_in_any_case(const Json *record, const char *name)
{
    JS_EACH_MEMBER (record, member)
        if (!g_ascii_strcasecmp(member.name, name))
            return true;
    return false;
}

/* What a record is instead of an allocation, or NULL. */
static const char *other_kind(const Json *record)
{
    static const struct {
        const char *member, *kind;
    } marks[] = {{"TriggeredBy", "an evaluation"}, {"JobSpecModifyIndex", "a deployment"},
                 {"TaskGroups", "a job"},          {"JobSummary", "a job"},
                 {"Summary", "a job summary"},     {"SchedulingEligibility", "a node"}};

    if (has_in_any_case(record, "TaskGroup") || has_in_any_case(record, "ClientStatus"))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (js_has(record, marks[i].member))
            return marks[i].kind;
    if (has_in_any_case(record, "JobID"))
        return NULL;
    return js_has(record, "Job") ? "a job" : "an object with no JobID, TaskGroup or ClientStatus";
}

bool ingest_add(Ingest *ingest, Json *record, GError **error)
{
    if (js_is_object(record) && js_length(record) == 0) /* the event stream's heartbeat */
        return true;
    if (js_has(record, "Events") && !js_has(record, "ID"))
        return add_events(ingest, js_member(record, "Events"), error);
    if (js_has(record, "Topic") && js_has(record, "Payload"))
        return add_event(ingest, record, error);
    if (has_in_any_case(record, "ServiceName"))
        return add_service(ingest, record, false, error);

    const char *kind = other_kind(record);
    if (kind)
        return fail(error, ERR_INVALID,
                    "expected an allocation, a service registration or an event, found %s", kind);
    return add_alloc(ingest, record, error);
}

static void add_up(const Rows *tally, IngestResult *result)
{
    for (int row = 0; row < rows_count(tally); row++) {
        IngestCounts *counts = g_str_equal(rows_text(tally, row, "subject"), "allocs")
                                   ? &result->allocs
                                   : &result->services;
        const char *outcome = rows_text(tally, row, "outcome");
        int64_t *count = g_str_equal(outcome, "added")     ? &counts->added
                         : g_str_equal(outcome, "updated") ? &counts->updated
                         : g_str_equal(outcome, "native")  ? &counts->native
                                                           : &counts->unchanged;
        *count += rows_int(tally, row, "records");
    }
}

/* The records are committed by now, so a failure here is not the ingest's. */
static void analyze_if_large(Db *db, const IngestResult *result)
{
    const int64_t written = result->allocs.added + result->allocs.updated + result->services.added +
                            result->services.updated;
    g_autoptr(GError) error = NULL;
    if (written >= ANALYZE_AFTER && !db_perform(db, "api.ingest_analyze", DB_NO_ARGS, &error))
        log_warn("cannot update the planner's statistics", "error", error->message);
}

bool ingest_commit(Ingest *ingest, IngestResult *result, GError **error)
{
    if (!stage_flush(ingest->stage, error))
        return false;
    g_autoptr(Rows) tally = db_call(ingest->db, "api.ingest_merge", DB_NO_ARGS, error);
    if (!tally || !db_commit(ingest->transaction, error))
        return false;

    *result = (IngestResult){.skipped_events = ingest->skipped_events};
    add_up(tally, result);
    analyze_if_large(ingest->db, result);
    return true;
}
