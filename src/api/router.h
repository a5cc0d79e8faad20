/* The HTTP API as a whole, in the form that a worker runs (app/application.h). */
#pragma once
#include "api/options.h"
#include "app/work_item.h"
#include "db/db.h"

/* `options` is an ApiOptions. */
bool api_classify(const void *options, const Request *request, RequestPolicy *policy,
                  GError **error);
void api_run(const void *options, WorkItem *const *items, size_t count, Db *db);

void api_hear(const void *options, int64_t index, bool anything_changed);
MirrorStatus api_mirror_status(const void *options);
