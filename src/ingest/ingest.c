#include "ingest/ingest.h"

#include "base/log.h"
#include "ingest/json_digest.h"
#include "model/alloc/service_registration.h"

/* After this many new or changed rows, the planner should not have to wait for autovacuum. */
enum { ANALYZE_AFTER = 1000 };

struct Ingest {
    Stage *stage;
    int64_t skipped_events;
};

Ingest *ingest_new(void)
{
    Ingest *ingest = g_new(Ingest, 1);
    *ingest = (Ingest){.stage = stage_new()};
    return ingest;
}

void ingest_free(Ingest *ingest)
{
    stage_free(ingest->stage);
    g_free(ingest);
}

static bool add_alloc(Ingest *ingest, Json *alloc, const Digest *job_digest, GError **error)
{
    RecordSource source;
    return record_source_normalize(alloc, &source, error) &&
           stage_alloc(ingest->stage, alloc, source, job_digest, error);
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
    else if (is_alloc ? add_alloc(ingest, subject, NULL, error)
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

static bool add_record(Ingest *ingest, Json *record, const Digest *job_digest, GError **error)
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
    return add_alloc(ingest, record, job_digest, error);
}

bool ingest_add(Ingest *ingest, Json *record, GError **error)
{
    return add_record(ingest, record, NULL, error);
}

static Json *parse_with_outline(const char *text, const JsonMember *job, const char *outline)
{
    g_autoptr(GString) shortened = g_string_new_len(text, job->start - text);
    g_string_append(shortened, outline);
    g_string_append(shortened, job->end);
    return js_parse(shortened->str);
}

/* A job is most of an allocation's text, and the same in all the allocations of that job. */
bool ingest_add_text(Ingest *ingest, const char *text, GError **error)
{
    JsonMember job;
    const bool has_job = json_digest_member(text, "Job", &job);
    const StagedJob *known = has_job ? stage_find_job(ingest->stage, &job.digest) : NULL;
    g_autoptr(Json) record = known ? parse_with_outline(text, &job, known->outline) : NULL;
    if (has_in_any_case(record, "ServiceName")) /* it keeps a member of that name as it is */
        g_clear_pointer(&record, json_object_put);
    if (!record)
        record = js_parse(text);
    return add_record(ingest, record, has_job ? &job.digest : NULL, error);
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

bool ingest_merge(Ingest *ingest, Db *db, MergeWatcher watcher, IngestResult *result,
                  GError **error)
{
    *result = (IngestResult){.skipped_events = ingest->skipped_events};
    if (!merge_stage(db, ingest->stage, watcher, &result->allocs, &result->services, error))
        return false;
    analyze_if_large(db, result);
    return true;
}
