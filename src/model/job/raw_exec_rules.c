/* The raw_exec driver as the server knows it: its options, and their valid values. */
#include "base/json/text.h"
#include "model/job/driver_rules.h"

#include <string.h>

/* Whether a value can be an argument. The CLI sends numbers and booleans without quotes. */
static bool is_word(const Json *value)
{
    return value && !js_is_object(value) && !js_is_array(value) &&
           !strstr(json_object_get_string((Json *)value), JS_NUL_STAND_IN);
}

static void validate(const JobPart *part)
{
    const Json *config = js_member(part->task, "Config"), *args = js_member(config, "args");
    if (!*js_string(config, "command") || !is_word(js_member(config, "command")))
        part_fault(part, "config needs a command");
    bool are_words = !args || js_is_array(args);
    JS_EACH_ITEM (args, arg)
        are_words &= is_word(arg.value);
    if (!are_words)
        part_fault(part, "config.args must be a list of strings without NUL");
    const Json *directory = js_member(config, "work_dir");
    if (directory && (!js_as_string(directory) || strcspn(js_as_string(directory), "/$") > 0))
        part_fault(part, "config.work_dir must be an absolute path");
}

static bool reaches_node(G_GNUC_UNUSED const Json *config)
{
    return true;
}

const DriverRules raw_exec_rules = {.name = "raw_exec",
                                    .options =
                                        (const char *const[]){"command", "args", "work_dir", NULL},
                                    .validate = validate,
                                    .reaches_node = reaches_node};
