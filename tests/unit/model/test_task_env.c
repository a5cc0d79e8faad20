#include "fixture.h"
#include "model/job/job.h"
#include "model/task/task_config.h"

SUITE(task_env);

static Json *parse(const char *quoted)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    Json *json = js_parse(text);
    cr_assert_not_null(json, "%s", text);
    return json;
}

static Json *new_node(void)
{
    return parse(
        "{'ID':'n1','Name':'one','Datacenter':'dc1','NodePool':'default',"
        "'Attributes':{'kernel.name':'linux'},'Meta':{'rack':'r1','loop':'${meta.rack}'}}");
}

static Json *new_alloc(void)
{
    return parse("{'ID':'0123456789','Name':'web.g[12]','TaskGroup':'g','Namespace':'prod',"
                 "'AllocatedResources':{'Shared':{'Ports':["
                 "{'Label':'my-http','HostIP':'127.0.0.1','Value':20001,'To':80},"
                 "{'Label':'six','HostIP':'::1','Value':20002,'To':-1}]}},"
                 "'Job':{'ID':'web','Name':'web','Region':'global',"
                 "'ParameterizedJob':{'MetaOptional':['absent','a']},"
                 "'Meta':{'a':'job','b':'job','c':'job','on-rack':'${meta.rack}'},"
                 "'TaskGroups':[{'Name':'g','Meta':{'b':'group','c':'group'},'Tasks':[{'Name':'t',"
                 "'Meta':{'c':'task'},'Resources':{'CPU':20,'MemoryMB':32},"
                 "'Env':{'PATH':'/"
                 "own','NOMAD_DC':'mine','AT':'${NOMAD_DC}','${meta.rack}-x=y':'named'}}]}]}}");
}

Test(task_env, a_task_has_the_variables_of_its_allocation_ports_and_meta)
{
    static const char *const expected[][2] = {
        {"NOMAD_SHORT_ALLOC_ID", "01234567"},
        {"NOMAD_ALLOC_INDEX", "12"},
        {"NOMAD_NAMESPACE", "prod"},
        {"NOMAD_ALLOC_DIR", "/a/alloc"},
        {"NOMAD_TASK_DIR", "/a/t/local"},
        {"NOMAD_SECRETS_DIR", "/a/t/secrets"},
        {"NOMAD_CPU_LIMIT", "20"},
        {"NOMAD_MEMORY_LIMIT", "32"},
        {"NOMAD_PORT_my_http", "80"},
        {"NOMAD_HOST_PORT_my_http", "20001"},
        {"NOMAD_ADDR_my_http", "127.0.0.1:20001"},
        {"NOMAD_PORT_six", "20002"},
        {"NOMAD_ADDR_six", "[::1]:20002"},
        {"NOMAD_META_a", "job"},
        {"NOMAD_META_B", "group"},
        {"NOMAD_META_c", "task"},
        {"NOMAD_META_on_rack", "r1"},
        {"NOMAD_META_absent", ""},
        {"NOMAD_META_ABSENT", ""},
        {"NOMAD_ALLOC_PORT_my-http", "80"},
    };
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    g_autoptr(Json) variables =
        task_env_variables(alloc, group_task(alloc_group(alloc), "t"), node, "/a");
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        cr_expect(js_has(variables, expected[i][0]), "%s", expected[i][0]);
        EXPECT_TEXT(js_string(variables, expected[i][0]), expected[i][1]);
    }
    cr_expect_not(js_has(variables, "NOMAD_JOB_PARENT_ID"));
}

Test(task_env, a_group_has_no_variable_of_a_task)
{
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    g_autoptr(Json) variables = task_env_variables(alloc, NULL, node, "/a");
    EXPECT_TEXT(js_string(variables, "NOMAD_META_c"), "group");
    cr_expect_not(js_has(variables, "NOMAD_TASK_NAME"));
    cr_expect_not(js_has(variables, "NOMAD_SECRETS_DIR"));
}

Test(task_env, known_names_are_replaced_once_and_all_else_stays)
{
    static const char *const cases[][2] = {
        {NULL, ""},
        {"${node.unique.name}.${node.datacenter}.${node.region}", "one.dc1.global"},
        {"${attr.kernel.name}${meta.rack}", "linuxr1"},
        {"${NOMAD_PORT_my-http} ${NOMAD_PORT_my_http}", "80 80"},
        {"${meta.loop}", "${meta.rack}"},
        {"${x:-${meta.rack}}", "${x:-r1}"},
        {"$NOMAD_DC ${HOME} ${} $", "$NOMAD_DC ${HOME} ${} $"},
        {"${NOMAD_DC", "${NOMAD_DC"},
        {"${${", "${${"},
    };
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    g_autoptr(Json) variables = task_env_variables(alloc, NULL, node, "/a");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        EXPECT_NEW_TEXT(task_env_expand(&(Names){alloc, node, variables}, cases[i][0]),
                        cases[i][1]);
}

Test(task_env, a_tasks_own_env_has_the_last_word)
{
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    const Json *task = group_task(alloc_group(alloc), "t");
    g_autoptr(Json) variables = task_env_variables(alloc, task, node, "/a");
    g_autoptr(Json) environment = parse("{'PATH':'/bin','TZ':'UTC'}");
    task_env_fill(&(Names){alloc, node, variables}, task, environment);

    EXPECT_TEXT(js_string(environment, "PATH"), "/own");
    EXPECT_TEXT(js_string(environment, "TZ"), "UTC");
    EXPECT_TEXT(js_string(environment, "NOMAD_DC"), "mine");
    EXPECT_TEXT(js_string(environment, "NOMAD_TASK_NAME"), "t");
    EXPECT_TEXT(js_string(environment, "AT"), "dc1");
    EXPECT_TEXT(js_string(environment, "${meta.rack}-x_y"), "named");
}

Test(task_env, env_can_name_what_is_inherited_and_its_other_entries)
{
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    g_autoptr(Json) task = parse("{'Env':{'FIRST':'${LAST}/a','PATH':'/opt:${PATH}',"
                                 "'SELF':'${SELF}','LAST':'${HOME}'},'Meta':{'${NOMAD_DC}':'k'}}");
    g_autoptr(Json) variables = task_env_variables(alloc, task, node, "/a");
    g_autoptr(Json) environment = parse("{'PATH':'/bin','HOME':'/home/a'}");
    task_env_fill(&(Names){alloc, node, variables}, task, environment);

    EXPECT_TEXT(js_string(environment, "PATH"), "/opt:/bin");
    EXPECT_TEXT(js_string(environment, "FIRST"), "/home/a/a");
    EXPECT_TEXT(js_string(environment, "SELF"), "${SELF}");
    EXPECT_TEXT(js_string(environment, "NOMAD_META_dc1"), "k");
}

static char *expand_config(const char *text, Json *unmet)
{
    g_autoptr(Json) alloc = new_alloc(), node = new_node();
    g_autoptr(Json) variables = parse("{'E':'e','a.b':'dot','ESC':'$${E}','NOMAD_DC':'dc1'}");
    g_autoptr(Json) secrets = parse("{'s':{'k':'$${E}','a/b':'odd'}}");
    g_autofree char *big = g_strnfill(64 << 10, 'x');
    js_set_string(variables, "BIG", big);
    return task_config_expand(&(Names){alloc, node, variables, secrets, unmet}, text);
}

/* But for the secrets, these are the results of Nomad 1.11.3. */
Test(task_env, config_has_the_escapes_and_the_names_of_hcl)
{
    static const char *const cases[][2] = {
        {"$${c} %%{x}", "${c} %{x}"},
        {"$$${c} %%%{x} $$$${c}", "$${c} %%{x} $$${c}"},
        {"$${NOMAD_DC} $$ $$a %% $NOMAD_DC", "${NOMAD_DC} $$ $$a %% $NOMAD_DC"},
        {"$${x:-${NOMAD_DC}}", "${x:-dc1}"},
        {"${ NOMAD_DC }${env.E}${env[\"a.b\"]}${a.b}", "dc1edotdot"},
        {"${attr.kernel[\"name\"]} ${meta[\"rack\"]}", "linux r1"},
        {"${secret.s[\"k\"]} ${secret.s.a/b}", "$${E} odd"},
    };
    g_autoptr(Json) unmet = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        EXPECT_NEW_TEXT(expand_config(cases[i][0], unmet), cases[i][1]);
    EXPECT_TEXT(js_text(unmet), "{}");
}

Test(task_env, config_leaves_to_a_shell_what_can_only_be_meant_for_one)
{
    const char *text =
        "${c} ${1} ${#c} ${c%.*} ${c:-$(id)} ${NOMAD_X-y} %{http_code} ${} ${E[\" ${"
        " ${NOMAD_PORT_x:-80} ${NOMAD_PORT_x-80} ${NOMAD_TOKEN} ${NOMAD_ADDR} ${NOMAD_META_unset}";
    g_autoptr(Json) unmet = json_object_new_object();
    EXPECT_NEW_TEXT(expand_config(text, unmet), text);
    EXPECT_TEXT(js_text(unmet), "{}");
}

Test(task_env, config_refuses_an_unknown_name_of_nomads_an_expression_and_too_much_text)
{
    static const char *const cases[] = {"${NOMAD_PORT_htpp}",
                                        "${meta.nope}",
                                        "${attr.nope}",
                                        "${node.nope}",
                                        "${env[\"nope\"]}",
                                        "${upper(E)}",
                                        "${1 + 2}",
                                        "${1+2}",
                                        "${\"a\"}",
                                        "${E == 1 ? 2 : 3}",
                                        "%{ if true }a%{ endif }",
                                        "${BIG}${BIG}"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) unmet = json_object_new_object();
        g_free(expand_config(cases[i], unmet));
        cr_expect_eq(js_length(unmet), 1, "%s", cases[i]);
    }
}
