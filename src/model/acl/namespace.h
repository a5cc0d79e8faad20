/* The rules for a namespace. */
#pragma once
#include "base/json/tree.h"

/* Of a request of namespace_request_shape. */
G_GNUC_WARN_UNUSED_RESULT bool namespace_check(const Json *namespace, GError **error);
