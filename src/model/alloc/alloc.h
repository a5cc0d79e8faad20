/* An allocation in the form that a get gives. What is stored is sent as it is, so every allocation
 * passes through here on its way in. */
#pragma once
#include "base/json/tree.h"

/* Checks it, and changes it in place: ids in lower case, empty members and null records left
 * out, every task event with its display message, old-style ports among the shared ones, and no
 * secrets. It needs an ID and both indexes, and may lack anything else. */
G_GNUC_WARN_UNUSED_RESULT bool alloc_normalize(Json *alloc, GError **error);

/* Remove the credentials that Nomad may have left in a record. */
void alloc_drop_secrets(Json *alloc);
void job_drop_secrets(Json *job);
