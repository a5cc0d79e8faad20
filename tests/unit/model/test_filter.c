#include "fixture.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "model/filter/filter.h"
#include "model/schema/shapes.h"

SUITE(filter);

#define PICK(random, list) ((list)[g_rand_int_range(random, 0, G_N_ELEMENTS(list))])

/* JSON, written with single quotes. */
static Json *parse(const char *text)
{
    g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
    Json *value = js_parse(json);
    cr_assert_not_null(value, "%s", json);
    return value;
}

static const char *const records[] = {
    "{'Name':'shop.web[0]','JobID':'shop','JobType':'service','CreateIndex':46,"
    " 'ModifyIndex':18446744073709551615,'CreateTime':1767225600000000001,"
    " 'ClientDescription':'a" JS_NUL_STAND_IN "b','DeploymentStatus':{'Healthy':true},"
    " 'Metrics':{'Scores':{'fit':0.5}},'AllocatedResources':{'TaskLifecycles':{'web':null}},"
    " 'TaskStates':{'init':{'State':'dead','Events':[]},"
    "   'web':{'State':'running','StartedAt':'2026-01-01T00:00:00.5Z',"
    "          'Events':[{'Type':'Received'},{'Type':'Started'}]}},"
    " 'Job':{'Payload':'aGk=','Meta':{'team':'Zoë','a/b':'/tmp'},'Datacenters':['dc1','dc2'],"
    "   'TaskGroups':[{'Tasks':[{'Config':{'n':16,'mixed':['a',1,false],'none':null}}]}]}}",
    "{'JobID':'idle','CreateIndex':7,'CreateTime':-1,'Job':{'Update':{'Canary':1},'Meta':null}}",
    "{'JobID':'shop2','CreateIndex':47,'Job':{},'TaskStates':{'web':null},'DeploymentStatus':{}}",
    "{}",
};

static Filter *compile(const char *text)
{
    g_autoptr(GError) error = NULL;
    Filter *filter = filter_new(text, &alloc_filter_shape, &error);
    cr_assert_not_null(filter, "%s: %s", text, error ? error->message : "");
    return filter;
}

static FilterVerdict verdict(const char *text, const Json *record, GError **error)
{
    g_autoptr(Filter) filter = compile(text);
    return filter_apply(filter, record, INT64_MAX, error);
}

static void expect_verdicts(const char *const *texts, FilterVerdict expected)
{
    g_autoptr(Json) record = parse(records[0]);
    for (; *texts; texts++)
        cr_expect_eq(verdict(*texts, record, NULL), expected, "%s", *texts);
}

#define ACCEPTS(...) expect_verdicts((const char *const[]){__VA_ARGS__, NULL}, FILTER_ACCEPTS)
#define REJECTS(...) expect_verdicts((const char *const[]){__VA_ARGS__, NULL}, FILTER_REJECTS)
#define CONFIG "Job.TaskGroups.0.Tasks.0.Config"

static void expect_refusal(const char *text, const char *phrase)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Filter) filter = filter_new(text, &alloc_filter_shape, &error);
    cr_assert_null(filter, "%.80s", text);
    EXPECT_ERROR(error, ERR_INVALID, phrase);
}

static char *repeated(const char *before, const char *middle, const char *after, size_t count)
{
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append(out, before);
    g_string_append(out, middle);
    for (size_t i = 0; i < count; i++)
        g_string_append(out, after);
    return g_string_free(out, FALSE);
}

Test(filter, selectors_have_several_forms)
{
    ACCEPTS("Job.Datacenters.1 == dc2", "Job[\"Datacenters\"][ `1` ] == dc2",
            "\"/Job/Datacenters/1\" == dc2", "\"/Job/Meta/a~1b\" == `/tmp`",
            "Job.Meta.a/b is not empty", "\t( JobType==service\r\n) ");
}

Test(filter, a_value_takes_the_type_of_the_member)
{
    ACCEPTS("CreateIndex == 46", "CreateIndex == \"0x2e\"", "CreateIndex == `0_56`",
            "ModifyIndex == 18446744073709551615", "DeploymentStatus.Healthy == 1",
            "Metrics.Scores.fit == \"5e-1\"", "Job.Meta.team == \"\\x5ao\\u00eb\"",
            CONFIG ".n == 16.0", "Name == shop.web[\"0\"] or Name == `shop.web[0]`");
    REJECTS("CreateIndex == 47", "DeploymentStatus.Healthy == F", "JobID == Shop",
            "Metrics.Scores.fit == NaN");
}

Test(filter, in_finds_substrings_elements_and_keys)
{
    ACCEPTS("ho in JobID", "Job.Datacenters contains dc1", "team in Job.Meta", "105 in Job.Payload",
            "false in " CONFIG ".mixed", "1.0 in " CONFIG ".mixed", "\"\" in NodeName");
    REJECTS("dc in Job.Datacenters", "`Zoë` in Job.Meta", "JobID not contains shop",
            "b in " CONFIG ".mixed", "0 in Job.Payload");
}

Test(filter, patterns_are_unanchored_and_in_go_syntax)
{
    ACCEPTS("Name matches `\\bweb\\[\\d`", "Job.Meta.team matches `(?i)^ZOË$`",
            "JobID matches `(?<first>s)(?P<second>h)`", "Job.Payload matches `^hi$`");
    REJECTS("JobID matches `^hop`", "JobID not matches o");
}

Test(filter, nul_in_text_is_nul)
{
    ACCEPTS("ClientDescription == \"a\\x00b\"", "ClientDescription matches `^a\\x00b$`",
            "\"\\000\" in ClientDescription");
    REJECTS("ClientDescription == a", "\"\\xef\" in ClientDescription",
            "ClientDescription == \"a\\ufdd0b\"");
}

Test(filter, omitted_members_are_their_empty_values)
{
    ACCEPTS("NextAllocation == \"\"", "PreemptedAllocations is empty", "JobVersion == 0",
            "RescheduleTracker is nil", "DeploymentStatus is not nil", "Job.Update.Canary == 0",
            "AllocatedResources.TaskLifecycles.web is nil");
}

Test(filter, a_missing_parent_is_like_a_missing_key)
{
    static const char *const selectors[] = {"Job.Meta.absent", "TaskStates.absent.State",
                                            "NetworkStatus.DNS.Servers", "Job.TaskGroups.9.Name"};
    static const char *const true_tests[] = {"!= x", "not contains x", "not matches x", "is empty",
                                             "is nil"};
    static const char *const false_tests[] = {"== ``", "contains ``", "matches ``", "< x", ">= x"};
    for (size_t s = 0; s < G_N_ELEMENTS(selectors); s++) {
        for (size_t t = 0; t < G_N_ELEMENTS(true_tests); t++) {
            g_autofree char *yes = g_strjoin(" ", selectors[s], true_tests[t], NULL);
            g_autofree char *no = g_strjoin(" ", selectors[s], false_tests[t], NULL);
            ACCEPTS(yes);
            REJECTS(no);
        }
    }
}

Test(filter, numbers_strings_and_times_have_an_order)
{
    ACCEPTS("CreateIndex > 9", "CreateIndex<=46", "CreateIndex >= 46", "ModifyIndex > 46",
            "JobID > Shop", "JobID < shop2", "Metrics.Scores.fit < 0.75", "CreateTime > -1",
            "TaskStates.web.StartedAt > `2026-01-01T01:00:00+01:00`",
            "TaskStates.web.FinishedAt < `1970-01-01T00:00:00Z`",
            "CreateTime > `2026-01-01T00:00:00Z`");
    REJECTS("CreateIndex < 46", "CreateIndex > 46", "Job.Meta.team <= Zoz",
            "CreateTime > `2026-01-01T00:00:00.000000001Z`", "Job.TaskGroups.0.ShutdownDelay < 1");
}

Test(filter, any_and_all_bind_elements_keys_and_indexes)
{
    ACCEPTS("any Job.Datacenters as d { d == dc2 }", "any TaskStates as k { k == web }",
            "any Job.Datacenters as i, d { i == 1 and d == dc2 }",
            "any TaskStates as _, t { any t.Events as t { t.Type == Started } }",
            "all PreemptedAllocations as p { p == x }", "all Job.Meta.absent as p { p == x }",
            "any Job.Datacenters as JobID {JobID == dc1}",
            "(any Job.Datacenters as JobID { JobID == dc1 }) and JobID == shop");
    REJECTS("all TaskStates as _, t { t.State == dead }", "any AllocStates as s { s.Value != x }");
}

Test(filter, not_binds_before_and_before_or)
{
    ACCEPTS("JobID == shop or JobID == x and JobID == y", "not JobID == x and JobID == shop",
            "not not JobID == shop", "not not in JobID", "any not in JobID");
    REJECTS("(JobID == shop or JobID == x) and JobID == y", "not in JobID");
}

Test(filter, a_term_fails_only_when_a_record_reaches_it)
{
    static const char *const cases[][2] = {
        {"Job.Datacenters.5 == x", "error finding value in datum: /Job/Datacenters/5 at part 2: "
                                   "index 5 is out of range (length = 2)"},
        {"CreateIndex == abc", "error getting match value in expression: strconv.ParseUint: "
                               "parsing \"abc\": invalid syntax"},
        {"CreateTime == 9223372036854775808", "value out of range"},
        {"Job.Meta == x", "unable to find suitable primitive comparison function for matching"},
        {"DesiredTransition.Migrate == true", "unable to find suitable primitive comparison"},
        {"CreateIndex is empty",
         "cannot perform is-empty operations on type uint64 for selector: \"CreateIndex\""},
        {"4 in CreateIndex", "cannot perform in/contains operations on type uint64"},
        {"JobID is nil", "cannot perform is-nil operations on type string"},
        {"Job.Stop < true", "cannot perform ordering operations on type bool"},
        {"TaskStates.web.StartedAt < today", "RFC 3339 time: parsing \"today\""},
        {"CreateIndex matches `4`", "value of type uint64 is not convertible to []byte"},
        {"Name matches `(`", "failed to compile regular expression \"(\": "},
        {"any Name as c { c == x }", "Name is not a list or a map"},
    };
    g_autoptr(Json) record = parse(records[0]);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        cr_expect_eq(verdict(cases[i][0], record, &error), FILTER_FAILED, "%s", cases[i][0]);
        EXPECT_ERROR(error, ERR_INVALID, cases[i][1]);

        g_autofree char *guarded = g_strdup_printf("JobID == x and (%s)", cases[i][0]);
        REJECTS(guarded);
    }
}

Test(filter, the_order_of_a_map_does_not_matter)
{
    ACCEPTS("any TaskStates as k, t { k == web or t.Failed == maybe }",
            "any TaskStates as k, t { k == init or t.Failed == maybe }");
}

Test(filter, bad_syntax_is_refused_with_its_place)
{
    expect_refusal("ClientStatus == \"run", "1:21 (20): rule \"string\": Unterminated string");
    expect_refusal("JobID ==\n 'x'", "2:2 (10): no match found, expected: a name, a string or a");
    expect_refusal("JobID = x", "1:7 (6): no match found, expected: \"==\", \"!=\"");
    expect_refusal("JobID == x-y", "1:11 (10): no match found");
    expect_refusal("JobID == x AND Name == y", "expected: \"and\", \"or\" or the end");
    expect_refusal("Job.Datacenters[0] == x", "1:17 (16): no match found, expected: a string");
    expect_refusal("JobID == 1a", "Invalid number literal");
    expect_refusal("Name matches \"\\d\"", "Invalid escape");
    expect_refusal("JobID == `\xff`", "1:11 (10): invalid encoding");
    expect_refusal("JobID == x and any TaskStates as k { k == x }", "no match found");
    expect_refusal("", "1:1 (0): no match found");
}

Test(filter, an_unknown_member_is_refused_without_a_record)
{
    expect_refusal("Nope == 1", "error finding value in datum: /Nope at part 0: couldn't find "
                                "key: struct field with name \"Nope\"");
    expect_refusal("JobID == x and jobid == x", "\"jobid\"");
    expect_refusal("JobID.x == x", "at part 1");
    expect_refusal("any TaskStates as _, t { t.Nope == x }", "\"Nope\"");
    expect_refusal("(any TaskStates as k { k == x }) or k == x", "\"k\"");
    expect_refusal("SignedIdentities is empty", "\"SignedIdentities\"");
}

Test(filter, limits_are_exact)
{
    static const struct {
        const char *before, *after;
        size_t most;
        const char *phrase;
    } cases[] = {
        {" ", "", 16384 - sizeof "JobID == shop" + 1, "longer than 16384 bytes"},
        {"(", ")", 64, "more than 64 deep"},
        {"not ", "", 64, "more than 64 deep"},
        {"any Job.Datacenters as i, d {", "}", 64, "more than 64 deep"},
        {"Name matches x or ", "", 64, "more than 64 regular expressions"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *before = cases[i].before, *after = cases[i].after;
        g_autofree char *fits = repeated(before, "JobID == shop", after, cases[i].most);
        g_autofree char *over = repeated(before, "JobID == shop", after, cases[i].most + 1);
        ACCEPTS(fits);
        expect_refusal(over, cases[i].phrase);
    }
    REJECTS("Name matches `[a-f0-9]{1000}`");
    expect_refusal("Name matches `\\pL{20}`", "more than 10000 instructions");
    expect_refusal("Name matches `\\pL{1000}`", "more than 10000 instructions");
}

Test(filter, a_search_that_could_not_be_stopped_in_time_is_refused)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) record = json_object_new_object();
    g_autofree char *name = g_strnfill(1000 * 1000, 'a');
    js_set_string(record, "Name", name);

    cr_expect_eq(verdict("Name matches `^a+$`", record, NULL), FILTER_ACCEPTS);
    cr_expect_eq(verdict("Name matches `a[ab]{999}c`", record, &error), FILTER_FAILED);
    EXPECT_ERROR(error, ERR_INVALID, "too large for a text of 1000000 bytes");
}

Test(filter, endless_work_stops_at_the_deadline)
{
    static const char *const loops[] = {"any Job.Datacenters as d {", "any TaskStates as k {"};
    g_autoptr(Json) record = parse(records[0]);
    for (size_t i = 0; i < G_N_ELEMENTS(loops); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *text = repeated(loops[i], "JobID == x", "}", 60);
        g_autoptr(Filter) filter = compile(text);
        const int64_t deadline = clock_steady() + 20 * MILLISECOND;
        cr_expect_eq(filter_apply(filter, record, deadline, &error), FILTER_LATE);
        cr_expect_null(error);
    }
}

static void expect_json(Json *actual, const char *expected, const char *text)
{
    g_autoptr(Json) owned = actual;
    g_autoptr(Json) wanted = expected ? parse(expected) : NULL;
    cr_expect(json_object_equal(owned, wanted), "%s gives %s", text, js_text(owned));
}

Test(filter, paths_name_only_what_is_read)
{
    static const char *const cases[][2] = {
        {"Job.Meta.team == x or JobID == x or JobID == y", "[['Job','Meta','team'],['JobID']]"},
        {"Job.Meta.a == x or Job.Meta is empty or Job.Meta.b == x", "[['Job','Meta']]"},
        {"Job.TaskGroups.0.Name == x", "[['Job','TaskGroups']]"},
        {"any TaskStates as _, Job { Job.State == x or Name == x }", "[['TaskStates'],['Name']]"},
        {"Job.Meta[\"\\xff\"] == x", "[['Job','Meta']]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Filter) filter = compile(cases[i][0]);
        expect_json(filter_paths(filter), cases[i][1], cases[i][0]);
    }
}

static const char *const indexed[] = {"JobID", "CreateIndex", "CreateTime", NULL};

Test(filter, a_condition_keeps_what_a_database_can_test)
{
    static const struct {
        const char *text, *condition;
        bool exact;
    } cases[] = {
        {"CreateIndex == `0x2e`", "{'member':'CreateIndex','is':'=','value':'46'}", true},
        {"not (JobID is empty or CreateTime < `1970-01-01T00:00:01Z`)",
         "{'all':[{'member':'JobID','is':'<>','value':''},"
         "        {'member':'CreateTime','is':'>=','value':'1000000000'}]}",
         true},
        {"Name == x and JobID > a", "{'member':'JobID','is':'>','value':'a'}", false},
        {"Name == x or JobID == a"},
        {"CreateIndex == abc"},
        {"CreateIndex < 9223372036854775808"},
        {"JobID == \"\\xff\""},
        {"JobID == \"a\\x00\""},
        {"any Job.Datacenters as JobID { JobID == a }"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Filter) filter = compile(cases[i].text);
        bool exact = !cases[i].exact;
        expect_json(filter_condition(filter, indexed, &exact), cases[i].condition, cases[i].text);
        cr_expect_eq(exact, cases[i].exact, "%s", cases[i].text);
    }
}

static void append_expression(GString *out, GRand *random, int depth)
{
    static const char *const comparisons[] = {"==", "!=", "<", "<=", ">", ">="};
    static const char *const values[] = {"shop", "idle", "46", "7", "0", "-1", "``", "`0x2f`"};
    static const char *const tests[] = {"is empty", "is not nil", "contains web", "matches `^s`",
                                        "== 0",     "!= true",    "== running"};
    static const char *const selectors[] = {
        "JobID",
        "Job",
        "Job.Meta",
        "Job.Meta.team",
        "Job.Update.Canary",
        "Job.Priority",
        "Job.Datacenters.1",
        "TaskStates",
        "TaskStates.web",
        "TaskStates.web.State",
        "TaskStates.init.Events.0.Type",
        "DeploymentStatus.Healthy",
        "DeploymentStatus.Canary",
        "DesiredTransition.Migrate",
        "AllocatedResources.Shared.DiskMB",
        "AllocatedResources.TaskLifecycles.web",
    };
    const int form = g_rand_int_range(random, 0, depth ? 9 : 3);
    if (form < 2) {
        g_string_append_printf(out, "%s ", indexed[g_rand_int_range(random, 0, 3)]);
        g_string_append_printf(out, "%s ", PICK(random, comparisons));
        g_string_append(out, PICK(random, values));
    } else if (form == 2) {
        g_string_append_printf(out, "%s ", PICK(random, selectors));
        g_string_append(out, PICK(random, tests));
    } else if (form == 3) {
        g_string_append_printf(out, "(any %s as k { ", PICK(random, selectors));
        append_expression(out, random, depth - 1);
        g_string_append(out, " })");
    } else {
        g_string_append(out, form < 6 ? "not (" : "(");
        append_expression(out, random, depth - 1);
        g_string_append(out, g_rand_boolean(random) ? " and " : " or ");
        append_expression(out, random, depth - 1);
        g_string_append(out, ")");
    }
}

typedef void Property(Filter *filter, Json *record, FilterVerdict whole, const char *text);

static void check_property(Property *property)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int seen[FILTER_LATE + 1] = {0};
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        append_expression(text, random, round % 4);
        g_autoptr(Filter) filter = compile(text->str);
        for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
            g_autoptr(Json) record = parse(records[i]);
            const FilterVerdict whole = filter_apply(filter, record, INT64_MAX, NULL);
            seen[whole]++;
            property(filter, record, whole, text->str);
        }
    }
    cr_expect(seen[FILTER_ACCEPTS] > 1000 && seen[FILTER_REJECTS] > 1000 && seen[FILTER_FAILED]);
}

/* Copies a part and its direct parent, if that exists. */
static void copy_part(Json *from, Json *to, const Json *path)
{
    const size_t last = js_length(path) - 1;
    for (size_t i = 0; i < last; i++)
        from = js_member(from, js_as_string(js_item(path, i)));
    if (!from)
        return;

    for (size_t i = 0; i < last; i++) {
        const char *name = js_as_string(js_item(path, i));
        to = js_has(to, name) ? js_member(to, name) : js_set(to, name, json_object_new_object());
    }
    const char *name = js_as_string(js_item(path, last));
    if (js_has(from, name))
        js_set(to, name, json_object_get(js_member(from, name)));
}

static void paths_suffice(Filter *filter, Json *record, FilterVerdict whole, const char *text)
{
    g_autoptr(Json) paths = filter_paths(filter);
    g_autoptr(Json) cut = json_object_new_object();
    JS_EACH_ITEM (paths, path)
        copy_part(record, cut, path.value);
    if (filter_apply(filter, cut, INT64_MAX, NULL) != whole)
        cr_assert_fail("%s on %s", text, js_text(record));
}

Test(filter, a_record_cut_down_to_the_paths_gets_the_same_verdict)
{
    check_property(paths_suffice);
}

static bool meets(const Json *record, const Json *condition)
{
    JS_EACH_ITEM (js_member(condition, "all"), part)
        if (!meets(record, part.value))
            return false;
    JS_EACH_ITEM (js_member(condition, "any"), part)
        if (meets(record, part.value))
            return true;
    if (!js_has(condition, "member"))
        return !js_has(condition, "any");

    const char *member = js_string(condition, "member"), *value = js_string(condition, "value");
    const int64_t have = js_int(record, member), want = g_ascii_strtoll(value, NULL, 10);
    const int order = g_str_equal(member, "JobID") ? strcmp(js_string(record, member), value)
                                                   : (have > want) - (have < want);
    return strchr(js_string(condition, "is"), order < 0 ? '<' : order > 0 ? '>' : '=');
}

static void condition_holds(Filter *filter, Json *record, FilterVerdict whole, const char *text)
{
    bool exact = false;
    g_autoptr(Json) condition = filter_condition(filter, indexed, &exact);
    const bool met = meets(record, condition);
    if (whole == FILTER_ACCEPTS ? !met : exact && (met || whole == FILTER_FAILED))
        cr_assert_fail("%s gives %s, on %s", text, js_text(condition), js_text(record));
}

Test(filter, a_condition_is_sound_and_exact_when_it_says_so)
{
    check_property(condition_holds);
}
