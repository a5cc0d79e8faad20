/* An evaluation. */
#include "model/schema/shape_table.h"

static const Shape group_updates =
    RECORD({"Canary", UNSIGNED}, {"DestructiveUpdate", UNSIGNED}, {"Disconnect", UNSIGNED},
           {"Ignore", UNSIGNED}, {"InPlaceUpdate", UNSIGNED}, {"Migrate", UNSIGNED},
           {"Place", UNSIGNED}, {"Preemptions", UNSIGNED}, {"Reconnect", UNSIGNED},
           {"RescheduleLater", UNSIGNED}, {"RescheduleNow", UNSIGNED}, {"Stop", UNSIGNED});

static const Shape plan_annotations =
    RECORD({"DesiredTGUpdates", MAP(&group_updates)}, {"PreemptedAllocs", LIST(&alloc_shape)});

const Shape eval_shape = SPARSE_RECORD(
    {"AnnotatePlan", BOOL}, {"BlockedEval", STRING}, {"ClassEligibility", MAP(BOOL)},
    {"CreateIndex", UNSIGNED}, {"CreateTime", INT}, {"DeploymentID", STRING},
    {"EscapedComputedClass", BOOL}, {"FailedTGAllocs", MAP(&metrics_shape)}, {"ID", STRING},
    {"JobID", STRING}, {"JobModifyIndex", UNSIGNED}, {"ModifyIndex", UNSIGNED}, {"ModifyTime", INT},
    {"Namespace", STRING}, {"NextEval", STRING}, {"NodeID", STRING}, {"NodeModifyIndex", UNSIGNED},
    {"PlanAnnotations", &plan_annotations, OPTIONAL}, {"PreviousEval", STRING}, {"Priority", INT},
    {"QueuedAllocations", MAP(INT)}, {"QuotaLimitReached", STRING},
    {"RelatedEvals", LIST(&eval_shape)}, {"SnapshotIndex", UNSIGNED}, {"Status", STRING},
    {"StatusDescription", STRING}, {"TriggeredBy", STRING}, {"Type", STRING}, {"Wait", DURATION},
    {"WaitUntil", TIME});
