/* Reading evaluations. */
#include "api/lookup.h"

static bool get_eval(Call *call, GError **error)
{
    return lookup_by_id(call, &(Lookup){"eval", "api.eval_get"}, error);
}

const Route eval_routes[] = {
    {HTTP_GET, "/v1/evaluation/{id}", get_eval, {NEED_ON_EVAL, CAP_READ_JOB}},
    {0},
};
