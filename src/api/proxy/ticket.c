#include "api/proxy/ticket.h"

#include "model/schema/contract.h"

static const Member ticket_members[] = {
    {"Action", FIELD(RelayTicket, action)},
    {"AllocID", FIELD(RelayTicket, alloc_id)},
    {"NodeID", FIELD(RelayTicket, node_id)},
    {"Token", FIELD(RelayTicket, token), MAY_BE_ABSENT},
    {"AwaitsToken", FIELD(RelayTicket, awaits_token), MAY_BE_ABSENT},
    {"Audit", FIELD(RelayTicket, audit_row), MAY_BE_ABSENT},
    {0},
};

char *ticket_seal(const RelayTicket *ticket, const SharedKey *key, GError **error)
{
    g_autoptr(Json) json = contract_encode(ticket_members, ticket);
    return shared_key_seal(key, "ticket", js_text(json), error);
}

RelayTicket *ticket_open(const char *sealed, const SharedKey *key, const char *node_id,
                         GError **error)
{
    g_autoptr(Secret) text = shared_key_open(key, "ticket", sealed, NULL);
    g_autoptr(Json) json = text ? js_parse(text) : NULL;
    g_autoptr(RelayTicket) ticket = g_new0(RelayTicket, 1);
    if (json && !contract_decode(ticket_members, json, ticket, error))
        fail_within(error, "the ticket is malformed");
    else if (!json || g_ascii_strcasecmp(ticket->node_id, node_id) != 0)
        fail(error, ERR_DENIED, "Permission denied");
    else
        return g_steal_pointer(&ticket);
    return NULL;
}

void ticket_free(RelayTicket *ticket)
{
    contract_clear(ticket_members, ticket);
    g_free(ticket);
}
