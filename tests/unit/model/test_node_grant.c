#include "fixture.h"
#include "model/identity/node_grant.h"

SUITE(node_grant);

#define URI "/v1/client/allocation/a/signal"

static char *payload_of(const char *header)
{
    g_autofree char *text = g_strndup(header, strcspn(header, "."));
    size_t size = 0;
    g_base64_decode_inplace(text, &size);
    return g_strdelimit(g_strndup(text, size), "\"", '\'');
}

/* Agents of other releases read these names. */
Test(node_grant, its_members_keep_their_names_on_the_wire)
{
    const Grant sent = {"signal", "a", {"", "SIGHUP", true}, {1008, "no"}, true, "t", true};
    g_autofree char *header = grant_sign(&sent, URI, "secret", 0);
    g_autoptr(Grant) grant = grant_verify(header, URI, "secret", GRANT_LIFE, NULL);
    cr_assert_not_null(grant);
    g_autofree char *expected = g_strdup_printf(
        "{'Action':'signal','AllocID':'a','Options':{'Task':'','Signal':'SIGHUP','AllTasks':true},"
        "'Refusal':{'Code':1008,'Reason':'no'},'AwaitsToken':true,'Ticket':'t','Audited':true,"
        "'URI':'%s','Nonce':'%s','Expires':30000000000}",
        grant->uri_digest, grant->nonce);
    EXPECT_NEW_TEXT(payload_of(header), expected);
}

/* Read as empty, the id would turn an action on one allocation into one on the whole node. */
Test(node_grant, one_without_its_allocation_is_refused)
{
    g_autofree char *header = grant_sign(&(Grant){"gc", .ticket = "t"}, URI, "secret", 0);
    g_autoptr(GError) error = NULL;
    cr_expect_null(grant_verify(header, URI, "secret", 0, &error));
    EXPECT_ERROR(error, ERR_DENIED, "the grant is malformed: AllocID");
}
