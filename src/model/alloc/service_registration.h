/* A service registration in the form in which it is stored and sent. */
#pragma once
#include "base/json/tree.h"

/* Checks it, and tidies it in place. */
G_GNUC_WARN_UNUSED_RESULT bool service_normalize(Json *service, GError **error);
