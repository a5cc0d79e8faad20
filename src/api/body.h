/* The steps that the handlers of writes share. */
#pragma once
#include "api/route.h"
#include "model/schema/shape.h"

/* The request's body, checked against a record's shape and cut to it (see shape_project). */
G_GNUC_WARN_UNUSED_RESULT Json *body_parse(const Call *call, const Shape *shape, GError **error);

/* Calls a function that gives `index`, and answers with that index and no body. */
G_GNUC_WARN_UNUSED_RESULT
bool write_without_answer(Call *call, const char *function, DbArgs args, GError **error);
