/* What a variable may be. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

G_GNUC_WARN_UNUSED_RESULT bool variable_check_path(const char *path, GError **error);

/* For writing one: its path, and its checked body. */
G_GNUC_WARN_UNUSED_RESULT bool variable_check(const char *path, const Json *body, GError **error);
