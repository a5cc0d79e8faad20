#include "fixture.h"
#include "model/schema/shapes.h"

SUITE(shape);

static void expect_refused(const Shape *shape, const char *text, const char *message)
{
    g_autoptr(Json) value = js_parse(text);
    g_autoptr(GError) error = NULL;
    cr_assert_not(shape_check(shape, value, &error), "%s passed", text);
    cr_expect_eq(error->code, ERR_INVALID);
    EXPECT_TEXT(error->message, message);
}

static void expect_tidied(const char *text, const char *tidied)
{
    g_autoptr(Json) value = js_parse(text);
    g_autoptr(GError) error = NULL;
    cr_assert(shape_check(&alloc_shape, value, &error), "%s", error ? error->message : "");
    EXPECT_TEXT(js_text(value), tidied ? tidied : text);
}

Test(shape, an_error_names_the_path_and_the_cause)
{
    expect_refused(&alloc_shape,
                   "{\"TaskStates\":{\"web\":{\"Events\":[{},null,{\"Time\":\"1\"}]}}}",
                   "TaskStates[\"web\"].Events[2].Time: expected a whole number, found a string");
    expect_refused(&alloc_shape, "[]", "expected an object, found an array");
    expect_refused(&alloc_shape, "{\"name\":1}", "Name: expected a string, found a number");
    expect_refused(&transition_shape, "{\"Migrate\":\"true\"}",
                   "Migrate: expected true or false, found a string");
    expect_refused(&service_shape, "{\"Tags\":\"a\"}", "Tags: expected an array, found a string");
    expect_refused(&job_shape, "{\"Meta\":[]}", "Meta: expected an object, found an array");
    expect_refused(&job_shape, "{\"Meta\":{\"a\\nb\":1}}",
                   "Meta[\"a\\nb\"]: expected a string, found a number");
    expect_refused(&job_shape, "{\"Payload\":\"a b\"}",
                   "Payload: the string is not padded, standard base64");
    expect_refused(&eval_shape, "{\"WaitUntil\":\"2026-02-30T00:00:00Z\"}",
                   "WaitUntil: expected a time such as \"2006-01-02T15:04:05Z\", found "
                   "\"2026-02-30T00:00:00Z\"");
    expect_refused(&alloc_shape, "{\"Metrics\":{\"Scores\":{\"a\":true}}}",
                   "Metrics.Scores[\"a\"]: expected a number, found a boolean");
}

Test(shape, a_whole_number_must_fit_its_width)
{
    expect_tidied("{\"CreateIndex\":18446744073709551615,\"CreateTime\":-9223372036854775808}",
                  NULL);
    expect_tidied("{\"Job\":{\"Spreads\":[{\"Weight\":-128},{\"Weight\":127}]}}", NULL);
    expect_refused(&job_shape, "{\"Spreads\":[{\"Weight\":128}]}",
                   "Spreads[0].Weight: expected a whole number from -128 to 127, found 128");
    expect_refused(&job_shape, "{\"Version\":-1}",
                   "Version: expected a whole number from 0 to 18446744073709551615, found -1");
    expect_refused(&job_shape, "{\"Version\":1.5}",
                   "Version: expected a whole number from 0 to 18446744073709551615, found 1.5");
    expect_refused(&job_shape, "{\"SubmitTime\":9223372036854775808}",
                   "SubmitTime: expected a whole number from -9223372036854775808 to "
                   "9223372036854775807, found 9223372036854775808");
}

Test(shape, decimals_become_integers_only_where_whole_numbers_belong)
{
    expect_tidied("{\"CreateTime\":1.798194056993777666e+18,\"Other\":2.0,\"Metrics\":{"
                  "\"NodesAvailable\":{\"a\":3.0},\"Scores\":{\"a\":1.0}},"
                  "\"AllocatedResources\":{\"Tasks\":{\"t\":{\"Cpu\":{\"ReservedCores\":[1e1]}}}}}",
                  "{\"CreateTime\":1798194056993777666,\"Other\":2.0,\"Metrics\":{"
                  "\"NodesAvailable\":{\"a\":3},\"Scores\":{\"a\":1.0}},"
                  "\"AllocatedResources\":{\"Tasks\":{\"t\":{\"Cpu\":{\"ReservedCores\":[10]}}}}}");
}

Test(shape, names_take_their_own_case_and_the_last_counts)
{
    expect_tidied("{\"Namespace\":\"a\",\"namespace\":\"b\"}", "{\"Namespace\":\"b\"}");
    expect_tidied("{\"NAMESPACE\":\"a\",\"Namespace\":\"b\"}", "{\"Namespace\":\"b\"}");
    expect_tidied("{\"Namespace\":\"a\",\"Nameſpace\":\"b\"}", "{\"Namespace\":\"b\"}");
    expect_tidied("{\"job\":{\"meta\":{\"id\":\"x\"},\"novel\":{\"id\":1}}}",
                  "{\"Job\":{\"Meta\":{\"id\":\"x\"},\"novel\":{\"id\":1}}}");
}

Test(shape, null_fits_everywhere)
{
    expect_tidied("{\"ID\":null,\"CreateTime\":null,\"TaskStates\":{\"a\":null},"
                  "\"AllocStates\":[null,{\"Time\":null}]}",
                  NULL);
}

static void expect_known(const Shape *shape, const Json *value)
{
    JS_EACH_ITEM (shape->item ? value : NULL, item)
        expect_known(shape->item, item.value);
    JS_EACH_MEMBER (shape->kind == SHAPE_ANY ? NULL : value, entry) {
        const ShapeMember *member = shape->members ? shape_member(shape, entry.name) : NULL;
        cr_assert(member || shape->item, "%s is not in the tables", entry.name);
        expect_known(member ? member->shape : shape->item, entry.value);
    }
}

static void expect_described(const Shape *shape, const char *sample)
{
    g_autofree char *path = g_build_filename(SAMPLES, sample, NULL);
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    g_autoptr(Json) value = js_parse(text);
    g_autoptr(Json) original = js_copy(value);
    g_autoptr(GError) error = NULL;

    cr_assert(js_length(value) > 0);
    cr_assert(shape_check(shape, value, &error), "%s", error ? error->message : "");
    cr_expect(json_object_equal(value, original));
    expect_known(shape, value);
}

Test(shape, the_tables_know_every_member_that_nomad_wrote)
{
    expect_described(&(Shape){SHAPE_LIST, .item = &alloc_shape}, "allocations.json");
    expect_described(&(Shape){SHAPE_LIST, .item = &service_shape}, "services.json");
    expect_described(&eval_shape, "evaluation.json");
    expect_described(&job_shape, "job-every-block.json");
}
