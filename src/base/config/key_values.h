/* A setting that is a list: key=value,key=value. */
#pragma once
#include "base/json/tree.h"

/* An object of strings; empty for NULL. An entry without a key gets `default_key`, if that is
 * given.
 */
G_GNUC_WARN_UNUSED_RESULT Json *key_values_parse(const char *text, const char *default_key,
                                                 GError **error);
