/* The members that records are stored and found by. Each function takes a record that has passed
 * shape_check, and fails with ERR_INVALID naming the member. */
#pragma once
#include "base/json/tree.h"

/* PostgreSQL indexes entries of up to about 2,700 bytes. */
enum { KEY_MAX_BYTES = 2048 };

/* Of a namespace or a policy. */
enum { KEY_MAX_NAME = 128 };

/* Leaves the write counter room above any index that it is lifted past. */
#define KEY_MAX_INDEX (INT64_C(1) << 62)

G_GNUC_WARN_UNUSED_RESULT bool key_require(const Json *record, const char *name, GError **error);

/* These pass a member that is absent or empty. key_check_id puts the id in lower case. */
G_GNUC_WARN_UNUSED_RESULT bool key_check_id(Json *record, const char *name, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool key_check_text(const Json *record, const char *name, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool key_check_index(const Json *record, const char *name,
                                               GError **error);

/* Requires CreateIndex and ModifyIndex. */
G_GNUC_WARN_UNUSED_RESULT bool key_check_indexes(const Json *record, GError **error);

/* Whether it is 1 to KEY_MAX_NAME letters, digits and hyphens. */
bool key_is_name(const char *text);

/* An absent or empty Namespace becomes "default". */
G_GNUC_WARN_UNUSED_RESULT bool key_check_namespace(Json *record, GError **error);
