/* The rules for an ACL policy as a whole: its name, description and job, besides its rules. */
#pragma once
#include "base/json/tree.h"

/* Of a request of policy_request_shape. */
G_GNUC_WARN_UNUSED_RESULT bool policy_record_check(const Json *record, GError **error);
