/* Variables, and requests for identities. */
#include "model/schema/shape_table.h"

const Shape variable_metadata_shape =
    RECORD({"CreateIndex", UNSIGNED}, {"CreateTime", INT}, {"ModifyIndex", UNSIGNED},
           {"ModifyTime", INT}, {"Namespace", STRING}, {"Path", STRING});

const Shape variable_request_shape = RECORD({"Items", MAP(STRING)}, {"Lock", ANY});

static const Shape name =
    RECORD({"AllocID", STRING}, {"Identity", STRING}, {"Service", STRING}, {"Task", STRING});
const Shape sign_request_shape = RECORD({"Identities", LIST(&name)});
