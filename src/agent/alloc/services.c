#include "agent/alloc/services.h"

#include "base/clock.h"
#include "model/alloc/declared_services.h"

enum { MAX_OUTPUT_BYTES = 3 << 10, FIRST_FAILURE = 400 };

/* Until a check has passed, it is tried this often, so that a start is noticed soon. */
#define EAGER_INTERVAL SECOND

typedef struct {
    Services *services;
    const Json *service;
    Json *first_result, *result;
    int64_t interval, due;
    bool has_passed, is_running;

    /* The thread's, while it is running. */
    Json *probe;
    int status_code;
    char *failure;
} Check;

struct Services {
    AllocContext *context;
    const GPtrArray *tasks;
    Json *declared; /* see alloc_services */
    GPtrArray *checks;
    bool is_open, is_health_decided; /* as of the last services_advance */
};

static bool is_offered(const Services *services, const Json *service)
{
    const Task *task = task_find(services->tasks, js_string(service, "Task"));
    if (task && task_has_hook(task, "poststop"))
        return task->phase == PHASE_RUNNING;
    return services->is_open && (!task || task->phase == PHASE_RUNNING);
}

static bool drop(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const char *bytes,
                 G_GNUC_UNUSED size_t size)
{
    return true;
}

/* An empty body still gets a Content-Length, without which some servers refuse these methods. */
static const char *body_of(const Json *probe)
{
    static const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};
    const char *body = js_string(probe, "Body");
    return *body || g_strv_contains(with_body, js_string(probe, "Method")) ? body : NULL;
}

static void run_probe(void *data)
{
    Check *check = data;
    const Json *probe = check->probe;
    g_autoptr(GPtrArray) headers = g_ptr_array_new();
    JS_EACH_ITEM (js_member(probe, "Headers"), line)
        g_ptr_array_add(headers, (char *)js_as_string(line.value));
    g_ptr_array_add(headers, NULL);

    const Fetch fetch = {.method = *js_string(probe, "Method") ? js_string(probe, "Method") : "GET",
                         .url = js_string(probe, "URL"),
                         .headers = (const char *const *)headers->pdata,
                         .body = body_of(probe),
                         .timeout = js_int(probe, "Timeout"),
                         .limit = 1 << 20,
                         .only_connect = g_str_equal(js_string(probe, "Type"), "tcp"),
                         .sink = drop};
    g_autoptr(GError) error = NULL;
    g_autoptr(HttpClient) client =
        client_new(&(TlsOptions){.unverified = js_bool(probe, "TLSSkipVerify")},
                   check->services->context->agent->stopping);
    g_autoptr(Fetched) reply = client_fetch(client, &fetch, &error);
    check->status_code = reply ? reply->status : 0;
    if (!reply)
        check->failure = g_utf8_make_valid(error->message, -1);
    else if (reply->status >= FIRST_FAILURE)
        check->failure = g_utf8_make_valid(reply->body->str,
                                           (gssize)MIN(reply->body->len, (size_t)MAX_OUTPUT_BYTES));
}

static void on_probed(void *data)
{
    Check *check = data;
    g_autofree char *failure = g_steal_pointer(&check->failure);
    g_autofree char *fine = g_strdup_printf("nomad: %s ok", js_string(check->probe, "Type"));
    check->is_running = false;
    if (!check->result)
        return;

    js_set_string(check->result, "Status", failure ? "failure" : "success");
    js_set_string(check->result, "Output", failure ? failure : fine);
    js_set_int(check->result, "Timestamp", clock_now() / SECOND);
    js_remove(check->result, "StatusCode");
    if (check->status_code)
        js_set_int(check->result, "StatusCode", check->status_code);
    check->has_passed |= !failure;
    const bool is_eager = !check->has_passed && !check->services->is_health_decided;
    check->due = clock_now() + (is_eager ? EAGER_INTERVAL : check->interval);
}

int64_t services_advance(Services *services, bool is_open, bool is_health_decided, int64_t now)
{
    services->is_open = is_open;
    services->is_health_decided = is_health_decided;
    int64_t next = INT64_MAX;
    for (guint i = 0; i < services->checks->len; i++) {
        Check *check = services->checks->pdata[i];
        if (!is_offered(services, check->service)) {
            g_clear_pointer(&check->result, json_object_put);
            continue;
        }
        if (!check->result) {
            check->result = js_copy(check->first_result);
            js_set_int(check->result, "Timestamp", now / SECOND);
            check->due = now;
            check->has_passed = false;
        }
        if (!check->is_running && now >= check->due) {
            check->is_running = true;
            alloc_context_spawn(services->context, run_probe, on_probed, check);
        }
        next = check->is_running ? next : MIN(next, check->due);
    }
    return next;
}

Json *services_registrations(const Services *services)
{
    Json *list = json_object_new_array();
    JS_EACH_ITEM (services->declared, service)
        if (is_offered(services, service.value))
            js_append(list, json_object_get(js_member(service.value, "Registration")));
    return list;
}

Json *services_check_results(const Services *services)
{
    g_autoptr(Json) results = json_object_new_object();
    for (guint i = 0; i < services->checks->len; i++) {
        const Check *check = services->checks->pdata[i];
        if (check->result)
            js_set(results, js_string(check->result, "ID"), js_copy(check->result));
    }
    return js_length(results) ? g_steal_pointer(&results) : NULL;
}

bool services_are_healthy(const Services *services)
{
    for (guint i = 0; i < services->checks->len; i++) {
        const Check *check = services->checks->pdata[i];
        if (check->result && g_str_equal(js_string(check->result, "Mode"), "healthiness") &&
            !g_str_equal(js_string(check->result, "Status"), "success"))
            return false;
    }
    return true;
}

static void free_check(void *data)
{
    Check *check = data;
    json_object_put(check->result);
    json_object_put(check->probe);
    g_free(check);
}

Services *services_new(AllocContext *context, const GPtrArray *tasks)
{
    Services *services = g_new(Services, 1);
    *services = (Services){
        context, tasks, alloc_services(context->record, context->agent->node, context->directory),
        g_ptr_array_new_with_free_func(free_check)};
    JS_EACH_ITEM (services->declared, service) {
        JS_EACH_ITEM (js_member(service.value, "Checks"), probe) {
            Check *check = g_new(Check, 1);
            *check = (Check){.services = services,
                             .service = service.value,
                             .first_result = js_member(probe.value, "Result"),
                             .interval = js_int(probe.value, "Interval"),
                             .probe = js_copy(probe.value)};
            g_ptr_array_add(services->checks, check);
        }
    }
    return services;
}

void services_free(Services *services)
{
    g_ptr_array_unref(services->checks);
    json_object_put(services->declared);
    g_free(services);
}
