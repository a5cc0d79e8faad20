/* A supervisor outlives upgrades, so what one release has written, the next must read. */
#include "agent/supervisor/launch_spec.h"
#include "agent/supervisor/status.h"
#include "fixture.h"

#include <signal.h>

SUITE(supervisor_formats);

static Json *parse(const char *quoted)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    return js_parse(text);
}

static void expect_members(Json *actual, const Json *expected)
{
    JS_EACH_MEMBER (expected, member)
        cr_expect(json_object_equal(js_member(actual, member.name), member.value),
                  "%s differs in %s", member.name, js_text(actual));
}

/* The members that the first release writes. */
#define RELEASED_SPEC                                                                              \
    "'Command':'${bin}','Directory':'/d/alloc/a/t','Arguments':['/bin/"                            \
    "sh','-c',''],'Environment':{'A':'b'},"                                                        \
    "'KillSignal':2,'KillTimeout':5000000000,'Account':{'Uid':7,'Gid':8,'Groups':[8,9]},"          \
    "'Logs':{'Root':'/d/alloc/a','Name':'t','MaxFiles':10,'MaxBytes':10485760},"                   \
    "'Run':4,'StatusFile':'/d/state/a/0.status'"

Test(supervisor_formats, a_launch_spec_of_the_first_release_is_read)
{
    g_autoptr(Json) json = parse("{" RELEASED_SPEC "}");
    g_autoptr(LaunchSpec) spec = launch_spec_decode(json);
    EXPECT_NEW_TEXT(g_strjoinv("|", spec->arguments), "/bin/sh|-c|");
    EXPECT_TEXT(spec->directory, "/d/alloc/a/t");
    EXPECT_TEXT(spec->logs->alloc_directory, "/d/alloc/a");
    cr_expect(spec->account->uid == 7 && spec->account->gid == 8 &&
              spec->account->group_count == 2);
    cr_expect(spec->run == 4 && spec->kill_signal == SIGINT && spec->logs->max_files == 10);
    cr_expect(!spec->work_dir && !spec->identity_files[0] && !spec->is_attached);
}

Test(supervisor_formats, a_launch_spec_keeps_every_member)
{
    g_autoptr(Json) json = parse("{" RELEASED_SPEC ",'WorkDir':'/w','IdentityFiles':['secrets/x'],"
                                 "'Attached':true,'Terminal':true}");
    g_autoptr(LaunchSpec) spec = launch_spec_decode(json);
    g_autoptr(Json) again = launch_spec_encode(spec);
    expect_members(again, json);
    expect_members(json, again);
}

Test(supervisor_formats, what_names_no_program_is_no_launch_spec)
{
    g_autoptr(Json) json = parse("{'Run':4,'Arguments':[]}");
    cr_expect_null(launch_spec_decode(json));
    cr_expect_null(launch_spec_decode(NULL));
}

/* An older agent takes a member's presence as its meaning, so none may be added before its time. */
Test(supervisor_formats, a_status_has_just_the_members_of_its_stage)
{
    static const char *const stages[] = {
        "{'Run':1,'Supervisor':88}",
        "{'Run':1,'Supervisor':88,'Error':'no'}",
        "{'Run':1,'Supervisor':88,'StartedAt':5}",
        "{'Run':1,'Supervisor':88,'StartedAt':5,'Motive':2}",
        "{'Run':1,'Supervisor':88,'StartedAt':5,'FinishedAt':6,'ExitCode':0,'Signal':0}",
        "{'Run':1,'Supervisor':8,'Interrupted':true,'FinishedAt':6,'ExitCode':130,'Signal':2}"};
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        g_autoptr(Json) json = parse(stages[i]);
        g_auto(SupervisorStatus) status = supervisor_status_decode(json);
        g_autoptr(Json) again = supervisor_status_encode(&status);
        cr_expect(json_object_equal(json, again), "%s became %s", stages[i], js_text(again));
    }
}
