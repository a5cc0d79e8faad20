/* Answers a read with the one JSON document that a SQL function gives. */
#pragma once
#include "api/call.h"

/* Sends the function's `index` and `body`. A NULL body is a 404 with the message `missing`. */
G_GNUC_WARN_UNUSED_RESULT
bool document_answer(Call *call, const char *function, DbArgs args, const char *missing,
                     GError **error);

/* The same, for a handler that has made the call itself. */
G_GNUC_WARN_UNUSED_RESULT
bool document_send(Call *call, const Rows *row, const char *missing, GError **error);
