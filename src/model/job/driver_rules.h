/* What the server knows of each task driver, with no agent to ask: a table with a row for each.
 * agent/drivers/driver.h has a row of the same name, which runs the tasks. */
#pragma once
#include "model/job/steps.h"

typedef struct {
    const char *name;
    const char *const *options; /* all that a task's `config` may have; it ends with NULL */

    /* Adds a fault for each bad value in the `config` of the part's task. */
    void (*validate)(const JobPart *part);

    /* Whether a task with that `config` reaches the node itself; see node_reach.h. */
    bool (*reaches_node)(const Json *config);
} DriverRules;

/* The table. It ends with NULL. */
extern const DriverRules *const driver_rules[];

/* NULL if allocd lacks the driver that the task names. */
const DriverRules *driver_rules_of_task(const Json *task);

/* The drivers' names. */
char **driver_rules_names(void);
