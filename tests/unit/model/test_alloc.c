#include "fixture.h"
#include "model/alloc/alloc.h"
#include "model/schema/keys.h"

SUITE(alloc);

#define SOME_ID "5a88a1f5-30b5-3681-62a5-4b421dfad196"

/* The least allocation, with these members on top. Single quotes stand for double ones. */
static Json *alloc_with(const char *members)
{
    g_autofree char *text = g_strdup_printf(
        "{'ID':'" SOME_ID "','CreateIndex':1,'ModifyIndex':2%s%s}", *members ? "," : "", members);
    Json *alloc = js_parse(g_strdelimit(text, "'", '"'));
    cr_assert_not_null(alloc, "%s", text);
    return alloc;
}

static void expect_normal(const char *members, const char *normal)
{
    g_autoptr(Json) alloc = alloc_with(members);
    g_autoptr(Json) wanted = alloc_with(normal);
    js_set_string(wanted, "Namespace", "default");

    for (int round = 0; round < 2; round++) {
        g_autoptr(GError) error = NULL;
        cr_assert(alloc_normalize(alloc, &error), "%s", error ? error->message : "");
        cr_expect(json_object_equal(alloc, wanted), "%s", js_text(alloc));
    }
}

static void expect_refused(const char *members, const char *phrase)
{
    g_autoptr(Json) alloc = alloc_with(members);
    GError *error = NULL;
    cr_expect_not(alloc_normalize(alloc, &error));
    EXPECT_ERROR(error, ERR_INVALID, phrase);
}

Test(alloc, empty_members_go_unless_they_are_unknown_or_nested)
{
    expect_normal("'Namespace':'','NextAllocation':'','CreateTime':0,'TaskStates':{},'Job':null,"
                  "'PreemptedAllocations':[],'DesiredTransition':{'Migrate':null},"
                  "'Novel':'','DeploymentStatus':{'Canary':false}",
                  "'Novel':'','DeploymentStatus':{'Canary':false}");
}

Test(alloc, a_transition_has_its_five_members)
{
    expect_normal("'DesiredTransition':{'Migrate':false}",
                  "'DesiredTransition':{'ForceReschedule':null,'Migrate':false,"
                  "'MigrateDisablePlacement':null,'NoShutdownDelay':null,'Reschedule':null}");
}

Test(alloc, events_get_their_messages_and_null_records_are_dropped)
{
    expect_normal("'TaskStates':{'a':null,'b':{'Events':[null,{'Type':'Killed'}]}}",
                  "'TaskStates':{'b':{'Events':[{'Type':'Killed',"
                  "'DisplayMessage':'Task successfully killed'}]}}");
}

#define OLD_TASKS                                                                                  \
    "'Tasks':{'t':{'Networks':[{'IP':'10.0.0.1','DynamicPorts':[{'Label':'http','Value':2}]}]}}"
#define OLD_GROUP                                                                                  \
    "'Networks':[{'IP':'10.0.0.2','ReservedPorts':[{'Label':'http','Value':1,'To':8}]}]"
#define TASK_PORT "{'HostIP':'10.0.0.1','Label':'http','Value':2}"

Test(alloc, old_style_ports_are_shared_once)
{
    expect_normal("'AllocatedResources':{" OLD_TASKS "}",
                  "'AllocatedResources':{" OLD_TASKS ",'Shared':{'Ports':[" TASK_PORT "]}}");
    expect_normal("'AllocatedResources':{" OLD_TASKS ",'Shared':{" OLD_GROUP ",'Ports':null}}",
                  "'AllocatedResources':{" OLD_TASKS ",'Shared':{" OLD_GROUP ",'Ports':[" TASK_PORT
                  ",{'HostIP':'10.0.0.2','Label':'http','Value':1,'To':8}]}}");
    expect_normal("'AllocatedResources':{'Shared':{'Ports':null}}",
                  "'AllocatedResources':{'Shared':{'Ports':null}}");
}

Test(alloc, secrets_go_in_any_case)
{
    expect_normal("'SignedIdentities':{'t':'x'},'signedidentities':{'t':'x'},"
                  "'job':{'vaulttoken':'x','ConsulToken':'x','VaultToken':''},"
                  "'TaskStates':{'t':{'TaskHandle':{'DriverState':'eA=='}}}",
                  "'Job':{'VaultToken':''},'TaskStates':{'t':{}}");
}

Test(alloc, ids_are_checked_and_put_in_lower_case)
{
    static const char *const names[] = {"ID",           "NodeID",         "EvalID",
                                        "DeploymentID", "NextAllocation", "PreviousAllocation"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *upper =
            g_strdup_printf("'%s':'5A88A1F5-30B5-3681-62A5-4B421DFAD196'", names[i]);
        g_autofree char *lower = g_strdup_printf("'%s':'" SOME_ID "'", names[i]);
        g_autofree char *bad = g_strdup_printf("'%s':'5a88a1f5'", names[i]);
        g_autofree char *message = g_strdup_printf("%s: UUID must be 36 characters", names[i]);
        expect_normal(upper, lower);
        expect_refused(bad, message);
    }
}

Test(alloc, keys_must_be_there_and_within_their_limits)
{
    g_autofree char *longest = g_strdup_printf("'JobID':'%0*d'", KEY_MAX_BYTES, 0);
    g_autofree char *too_long = g_strdup_printf("'JobID':'%0*d'", KEY_MAX_BYTES + 1, 0);
    g_autofree char *long_namespace = g_strdup_printf("'Namespace':'%0129d'", 0);

    expect_normal(longest, longest);
    expect_normal("'ModifyIndex':4611686018427387904", "'ModifyIndex':4611686018427387904");
    expect_refused(too_long, "JobID: longer than the limit of 2048 bytes");
    expect_refused("'ID':null", "ID is missing");
    expect_refused("'ModifyIndex':0", "ModifyIndex is missing");
    expect_refused("'CreateIndex':4611686018427387905", "CreateIndex: expected a whole number");
    expect_refused("'Job':{'Version':18446744073709551615}", "Job: Version: expected");
    expect_refused("'Namespace':'*'", "Namespace: \"*\" is not");
    expect_refused(long_namespace, "is not 1 to 128 letters");
}
