/* Turning a visit's result into libmicrohttpd's response. */
#pragma once
#include "agent/http/request.h"

#include <microhttpd.h>

/* These conclude the visit, at once or when its stream ends. It must outlive the response. */
struct MHD_Response *respond_to_visit(struct MHD_Connection *connection, Visit *visit);
struct MHD_Response *respond_with_error(Visit *visit, const GError *error);

G_GNUC_WARN_UNUSED_RESULT
struct MHD_Response *respond_with_upgrade(struct MHD_Connection *connection,
                                          MHD_UpgradeHandler upgraded, GError **error);

/* Takes the response. */
enum MHD_Result respond_now(struct MHD_Connection *connection, unsigned status,
                            struct MHD_Response *response);
