/* An ACL policy's rules, from their HCL or JSON text. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"
#include "model/acl/capability.h"

typedef struct Policy Policy;

/* ERR_INVALID, with the line, for bad syntax, an unknown capability, or a limit passed. */
G_GNUC_WARN_UNUSED_RESULT Policy *policy_parse(const char *rules, GError **error);

void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* The RulesJSON member of a policy, as Nomad writes it. As one tree it could take hundreds of times
 * the policy's size, so `emit` gets it in parts, none of which cuts a string. */
void policy_write_json(const Policy *policy, void (*emit)(void *data, const char *json),
                       void *data);
