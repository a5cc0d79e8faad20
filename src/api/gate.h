/* The one place that decides whether a caller may use a route. */
#pragma once
#include "api/route.h"

G_GNUC_WARN_UNUSED_RESULT bool gate_admit(Call *call, const Route *route, GError **error);
