#include "api/routes/tables.h"

const Route *const route_tables[] = {
    alloc_list_routes, alloc_routes,      transition_routes,  eval_routes,    job_routes,
    job_change_routes, node_routes,       node_call_routes,   history_routes, monitoring_routes,
    keyring_routes,    signing_routes,    variable_routes,    client_routes,  relay_call_routes,
    service_routes,    system_routes,     token_routes,       policy_routes,  namespace_routes,
    stop_routes,       node_alloc_routes, node_report_routes, NULL,
};

const Route *const mirror_route_tables[] = {mirrored_record_routes, mirrored_event_routes, NULL};
