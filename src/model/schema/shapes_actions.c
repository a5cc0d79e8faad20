/* What is sent to act on a running allocation. */
#include "model/schema/shape_table.h"

const Shape words_shape = {SHAPE_LIST, .item = STRING};

const Shape restart_request_shape =
    RECORD({"AllTasks", BOOL}, {"AllocID", STRING}, {"TaskName", STRING});

const Shape signal_request_shape =
    RECORD({"AllocID", STRING}, {"Signal", STRING}, {"Task", STRING});

static const Shape input = RECORD({"close", BOOL}, {"data", STRING});
static const Shape terminal = RECORD({"height", INT}, {"width", INT});
const Shape exec_frame_shape =
    RECORD({"stdin", &input, OPTIONAL}, {"tty_size", &terminal, OPTIONAL});

const Shape exec_handshake_shape = RECORD({"auth_token", STRING}, {"version", INT});

const Shape ticket_request_shape = RECORD({"Detail", STRING}, {"Outcome", STRING},
                                          {"Ticket", STRING}, {"Token", STRING, OPTIONAL});
