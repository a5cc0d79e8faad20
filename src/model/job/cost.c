/* How much memory a job will take once defaults.c has filled it in. A short job can stand for a
 * huge one, since each group, task, service and check gets blocks and names from those above it. */
#include "base/json/cost.h"
#include "model/job/steps.h"
#include "model/schema/shape_cost.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { MOST_MIB = 42 };

/* The blocks that each gets by default, in the job as given and in the complete one. */
enum { GROUP_DEFAULTS = 14 << 10, TASK_DEFAULTS = 3 << 10, SERVICE_DEFAULTS = 1 << 10 };
enum { ABSENT_BLOCK = 2560 };

/* What is copied is also written out as text, and that is copied for the database. Quoting makes a
 * name at most QUOTING times as long. */
enum { COPIES = 3, QUOTING = 4 };

/* A text's length, and how many placeholders it has. They multiply, and a double cannot wrap. */
typedef struct {
    double length, placeholders;
} Text;

static Text measure(const char *text)
{
    Text measured = {(double)strlen(text)};
    for (const char *at = text; (at = strstr(at, "${")); at++)
        measured.placeholders++;
    return measured;
}

static Text join(Text one, Text other)
{
    return (Text){one.length + 1 + other.length, one.placeholders + other.placeholders};
}

/* At worst every placeholder is this one. */
static Text substitute(Text text, Text value)
{
    return (Text){text.length + text.placeholders * value.length,
                  text.placeholders * (1 + value.placeholders)};
}

static double copy_cost(const Json *owner, const char *member)
{
    return COPIES * (double)js_cost(js_member(owner, member));
}

/* `task` is NULL for a group's own. */
static double services_cost(const Json *job, const Json *group, const Json *task)
{
    const Json *services = js_member(task ? task : group, "Services");
    if (!js_length(services))
        return 0;
    const Text of_job = measure(js_string(job, *js_string(job, "Name") ? "Name" : "ID"));
    const Text of_group = measure(js_string(group, "Name"));
    const Text of_task = measure(js_string(task, "Name"));
    const Text base = join(join(of_job, of_group), of_task);

    double cost = 0;
    JS_EACH_ITEM (services, service) {
        const char *given = js_string(service.value, "Name");
        Text name = substitute(*given ? measure(given) : base, of_job);
        name = substitute(substitute(substitute(name, of_group), of_task), base);
        const double own = SERVICE_DEFAULTS + COPIES * (QUOTING * name.length + of_task.length);
        const double for_check = own + copy_cost(service.value, "OnUpdate") +
                                 copy_cost(service.value, "TaskName") +
                                 copy_cost(service.value, "CheckRestart");
        cost += own + copy_cost(job, "Namespace") +
                for_check * (double)js_length(js_member(service.value, "Checks"));
    }
    return cost;
}

/* A secret, or a `vault` block, implies a constraint or an identity. */
static double task_cost(const Json *task)
{
    static const char *const blocks[] = {"Resources", "RestartPolicy", "LogConfig", "Identity"};
    size_t count = js_length(js_member(task, "Secrets")) + (js_member(task, "Vault") ? 2 : 0);
    for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
        count += !js_member(task, blocks[i]);
    return TASK_DEFAULTS + ABSENT_BLOCK * (double)count;
}

static double group_cost(const Json *job, const Json *group)
{
    double cost = GROUP_DEFAULTS + copy_cost(job, "Update") + copy_cost(job, "Migrate") +
                  copy_cost(job, "Reschedule") + services_cost(job, group, NULL);
    const double inherited = copy_cost(group, "RestartPolicy");
    JS_EACH_ITEM (js_member(group, "Tasks"), task)
        cost += inherited + task_cost(task.value) + services_cost(job, group, task.value);
    return cost;
}

bool job_check_cost(const Json *job, GError **error)
{
    const double most = MOST_MIB << 20;
    double cost = (double)(js_cost(job) + shape_cost(&job_shape, job));
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        cost += cost <= most ? group_cost(job, group.value) : 0;
    return cost <= most ||
           fail(error, ERR_TOO_LARGE,
                "the job is too large: with its defaults filled in, it needs more than the limit "
                "of %d MiB of memory",
                MOST_MIB);
}
