#include "model/job/driver_rules.h"

extern const DriverRules raw_exec_rules;

const DriverRules *const driver_rules[] = {&raw_exec_rules, NULL};

const DriverRules *driver_rules_of_task(const Json *task)
{
    for (const DriverRules *const *rules = driver_rules; *rules; rules++)
        if (g_str_equal((*rules)->name, js_string(task, "Driver")))
            return *rules;
    return NULL;
}

char **driver_rules_names(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (const DriverRules *const *rules = driver_rules; *rules; rules++)
        g_strv_builder_add(names, (*rules)->name);
    return g_strv_builder_end(names);
}
