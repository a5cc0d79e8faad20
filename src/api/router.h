/* The HTTP API as a whole, in the form that a worker runs (app/application.h). */
#pragma once
#include "api/options.h"
#include "app/periodic_work.h"
#include "app/work_item.h"

/* `options` is an ApiOptions. */
bool api_classify(const void *options, const Request *request, RequestPolicy *policy,
                  GError **error);
void api_run(const void *options, WorkItem *const *items, size_t count, Db *db);

bool api_check(const void *options, Db *db, GError **error);
int64_t api_lag(void);
extern const PeriodicWork api_chores[];
