#include "app/rerun.h"

static GQuark rerun_domain(void)
{
    return g_quark_from_static_string("allocd-rerun");
}

bool rerun(GError **error, Rerun how)
{
    g_set_error(error, rerun_domain(), (int)how, "internal error: the handler was not run again %s",
                how == RERUN_IN_SNAPSHOT ? "in a snapshot" : "in another lane");
    return false;
}

Rerun rerun_wanted(const GError *error)
{
    return error && error->domain == rerun_domain() ? (Rerun)error->code : RERUN_NONE;
}
