/* A deployment. */
#include "model/schema/shape_table.h"

static const Shape group_state =
    RECORD({"AutoPromote", BOOL}, {"AutoRevert", BOOL}, {"DesiredCanaries", INT},
           {"DesiredTotal", INT}, {"HealthyAllocs", INT}, {"PlacedAllocs", INT},
           {"PlacedCanaries", LIST(STRING)}, {"ProgressDeadline", DURATION}, {"Promoted", BOOL},
           {"RequireProgressBy", TIME}, {"UnhealthyAllocs", INT});

const Shape deployment_shape =
    RECORD({"CreateIndex", UNSIGNED}, {"CreateTime", INT}, {"EvalPriority", INT}, {"ID", STRING},
           {"IsMultiregion", BOOL}, {"JobCreateIndex", UNSIGNED}, {"JobID", STRING},
           {"JobModifyIndex", UNSIGNED}, {"JobSpecModifyIndex", UNSIGNED}, {"JobVersion", UNSIGNED},
           {"ModifyIndex", UNSIGNED}, {"ModifyTime", INT}, {"Namespace", STRING},
           {"Status", STRING}, {"StatusDescription", STRING}, {"TaskGroups", MAP(&group_state)});
