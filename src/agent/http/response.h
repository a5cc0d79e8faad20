/* Turning a request's result into libmicrohttpd's response. */
#pragma once
#include "agent/http/request.h"

#include <microhttpd.h>

/* These report the request's outcome for the audit, at once or when its stream ends. The request
 * must outlive the response. */
struct MHD_Response *response_for_request(struct MHD_Connection *connection, AgentRequest *request);
struct MHD_Response *response_for_error(AgentRequest *request, const GError *error);

G_GNUC_WARN_UNUSED_RESULT
struct MHD_Response *response_for_upgrade(struct MHD_Connection *connection,
                                          MHD_UpgradeHandler upgraded, GError **error);

/* Takes the response. */
enum MHD_Result response_send(struct MHD_Connection *connection, unsigned status,
                              struct MHD_Response *response);
