/* Fuzzes the filter language: any text gives a filter or a printable error, and a filter gives the
 * same verdict each time. */
#include "model/filter/filter.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "model/schema/shapes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char allocation[] =
    "{\"ID\":\"a1\",\"Name\":\"shop.web[0]\",\"JobID\":\"shop\",\"CreateIndex\":46,"
    "\"CreateTime\":-5,\"DeploymentStatus\":{\"Healthy\":null},\"ClientDescription\":"
    "\"a" JS_NUL_STAND_IN "b\",\"Metrics\":{\"Scores\":{\"a\":0.5}},"
    "\"TaskStates\":{\"t\":null,\"web\":{\"State\":\"dead\",\"StartedAt\":\"2026-01-01T00:00:00Z\","
    "\"Events\":[{\"Type\":\"Killed\"},null]}},"
    "\"Job\":{\"Payload\":\"aGk=\",\"Meta\":{\"team\":\"x\"},\"Datacenters\":[\"a\",\"b\"],"
    "\"TaskGroups\":[{\"Tasks\":[{\"Config\":{\"a\":[1,\"b\",true,null,{\"c\":[]}]}}]}]}}";

static void check_error(const GError *error)
{
    g_assert(error && error->code == ERR_INVALID);
    g_assert(g_utf8_validate(error->message, -1, NULL));
}

static FilterVerdict verdict_on(Filter *filter, const char *text)
{
    g_autoptr(Json) record = js_parse(text);
    g_autoptr(GError) error = NULL;
    const int64_t deadline = clock_steady() + 100 * MILLISECOND;
    const FilterVerdict verdict = filter_apply(filter, record, deadline, &error);
    if (verdict == FILTER_FAILED)
        check_error(error);
    else
        g_assert(!error);
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Filter) filter = filter_new(text ? text : "", &alloc_filter_shape, &error);
    if (!filter) {
        check_error(error);
        return 0;
    }
    const FilterVerdict first = verdict_on(filter, allocation);
    verdict_on(filter, "{}");
    const FilterVerdict again = verdict_on(filter, allocation);
    g_assert(first == again || first == FILTER_LATE || again == FILTER_LATE);

    static const char *const members[] = {"JobID", "Name", "CreateIndex", "CreateTime", NULL};
    bool exact = false;
    g_autoptr(Json) condition = filter_condition(filter, members, &exact);
    g_autoptr(Json) paths = filter_paths(filter);
    g_assert(!exact || (condition && first != FILTER_FAILED));
    g_assert(js_length(paths) > 0);

    /* Both go to the database. */
    g_assert(g_utf8_validate(js_text(condition), -1, NULL));
    g_assert(g_utf8_validate(js_text(paths), -1, NULL));
    return 0;
}
